"""Lua scripts that change an incident, its index entries and the event log atomically. KEYS[1] is its hash."""

from schemas.storage import keys
from schemas.storage.event_log import LUA_EMIT_EVENT
from schemas.storage.incident_index import LUA_UPDATE_INDEX
from schemas.storage.leases import LUA_HOLDS_LEASE

_LUA_FUNCTIONS = f"""{LUA_EMIT_EVENT}{LUA_HOLDS_LEASE}{LUA_UPDATE_INDEX}
local key = KEYS[1]
local function get_field(name) return redis.call('HGET', key, name) or '' end

local function emit_incident(type)
  local fields = {{}}
  for name in ('body stream_name created_ms acknowledged keep feedback snapshot clip'):gmatch('%S+') do
    table.insert(fields, name)
    table.insert(fields, get_field(name))
  end
  emit_event(type, get_field('stream_id'), unpack(fields))
end

local function set_flag(name, value)
  if value == '' then redis.call('HDEL', key, name) else redis.call('HSET', key, name, value) end
  set_term_bit(tonumber(get_field('number')), name, value == '' and 0 or 1)
end

-- Return the name of the replaced file, or ''.
local function set_file(kind, name, size)
  local old_name = get_field(kind)
  redis.call('INCRBY', '{keys.EVIDENCE_BYTES}', tonumber(size) - (tonumber(get_field(kind .. '_bytes')) or 0))
  redis.call('HSET', key, kind .. '_bytes', size)
  set_flag(kind, name)
  return old_name ~= name and old_name or ''
end
"""

SAVE = f"""{_LUA_FUNCTIONS}
local id, stream_id, token, kind, body, terms, stream_name, snapshot, snapshot_bytes, is_open = unpack(ARGV)
local unused_file = snapshot ~= get_field('snapshot') and snapshot or ''
if not holds_lease(stream_id, token) then return {{'lease_lost', unused_file}} end
local is_new, is_closing = get_field('body') == '', kind == 'closed' and get_field('closed') == ''
if is_new then
  local now = redis.call('TIME')
  local latest_ms = redis.call('ZRANGE', '{keys.INCIDENT_TIMES}', -1, -1, 'WITHSCORES')[2]
  -- Creation times must be monotonic in incident numbers, even if the clock is set back.
  local ms = string.format('%.0f', math.max(now[1] * 1000 + math.floor(now[2] / 1000), tonumber(latest_ms or 0)))
  local number = redis.call('INCR', '{keys.INCIDENT_COUNT}')
  redis.call('HSET', key, 'number', number, 'created_ms', ms, 'stream_id', stream_id, 'stream_name', stream_name)
  redis.call('ZADD', '{keys.INCIDENT_NUMBERS}', number, id)
  redis.call('ZADD', '{keys.INCIDENT_TIMES}', ms, string.format('%016d', number))
elseif kind == 'opened' or (is_open == '1' and get_field('closed') ~= '')
    or (body == get_field('body') and unused_file == '' and not is_closing) then
  return {{'duplicate', unused_file}}
end
replace_terms(tonumber(get_field('number')), get_field('terms'), terms)
redis.call('HSET', key, 'body', body, 'terms', terms)
unused_file = snapshot ~= '' and set_file('snapshot', snapshot, snapshot_bytes) or ''
if is_new then emit_incident('incident.opened') end
if is_closing then
  redis.call('HSET', key, 'closed', 1)
  emit_incident('incident.closed')
elseif not is_new then
  emit_incident('incident.updated')
end
return {{'saved', unused_file}}
"""

ADD_TERMS = f"""{_LUA_FUNCTIONS}
if get_field('body') == '' then return end
for _, term in ipairs(ARGV) do
  local terms = get_field('terms')
  if not (terms .. '\\n'):find('\\n' .. term .. '\\n', 1, true) then
    set_term_bit(tonumber(get_field('number')), term, 1)
    redis.call('HSET', key, 'terms', terms .. '\\n' .. term)
  end
end
"""

ATTACH = f"""{_LUA_FUNCTIONS}
local kind, name, size = unpack(ARGV)
if get_field('body') == '' then return name end
local is_first = get_field(kind) == ''
local unused_file = set_file(kind, name, size)
if is_first and kind ~= 'observations' then emit_incident('incident.updated') end
return unused_file
"""

ANNOTATE = f"""{_LUA_FUNCTIONS}
if get_field('body') == '' then return end
local changed = false
for i = 1, #ARGV, 2 do
  changed = changed or get_field(ARGV[i]) ~= ARGV[i + 1]
  set_flag(ARGV[i], ARGV[i + 1])
end
if changed then emit_incident('incident.updated') end
"""

EXPIRE = f"""{_LUA_FUNCTIONS}
local id, delete_record = unpack(ARGV)
if get_field('body') == '' or get_field('keep') ~= '' then return {{}} end
local feedback = get_field('feedback') ~= '' and cjson.decode(get_field('feedback'))
if feedback and (feedback.correct or type(feedback.label) == 'string') then return {{}} end
local files = {{set_file('snapshot', '', 0), set_file('clip', '', 0)}}
if feedback then return files end
table.insert(files, set_file('observations', '', 0))
if delete_record == '1' then
  local number = tonumber(get_field('number'))
  replace_terms(number, get_field('terms') .. '\\nacknowledged', '')
  redis.call('ZREM', '{keys.INCIDENT_NUMBERS}', id)
  redis.call('ZREM', '{keys.INCIDENT_TIMES}', string.format('%016d', number))
  redis.call('DEL', key)
end
return files
"""

DELETE_UNANNOTATED = f"""
if redis.call('HEXISTS', KEYS[1], 'acknowledged') + redis.call('HEXISTS', KEYS[1], 'feedback') > 0 then return {{}} end
{EXPIRE}"""
