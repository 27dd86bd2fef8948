"""The entries are model-written."""

from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from schemas.conditions import Conditions
from schemas.definitions import DEFAULT_LISTS, Definitions, DefinitionsRequest, Lists
from schemas.rules import Rules
from service.evaluation.public_datasets import LAYOUTS
from service.parsing.conditions import compile_definitions, compile_entry, find_schedule_spans
from service.parsing.definitions import parse_lists

OSLO = ZoneInfo("Europe/Oslo")
SHARED_DATA = Path(__file__).parents[5] / "shared" / "data"
TRIANGLE = [(0, 0), (1, 0), (1, 1)]
PERSON = {"objects": ["person"]}
DESCRIBED_PERSON = PERSON | {"match_subject": True}
VEHICLE = {"objects": ["car", "truck", "bus", "motorcycle"]}
UNATTENDED_BAG = {"objects": ["backpack", "handbag", "suitcase"], "trigger": "unattended"}


def compile_abnormal(entry, **overrides):
    request = DefinitionsRequest(abnormal=[entry], conditions={entry: overrides} if overrides else {})
    definitions = compile_definitions(request, OSLO)
    codes = [warning.code for warning in definitions.warnings if warning.code != "undefined_region"]
    return definitions.conditions[entry], codes


def format_schedule(schedule):
    return "; ".join(
        f"{','.join(period.days) if len(period.days) < 7 else 'daily'} {period.start:%H:%M}-{period.end:%H:%M}"
        for period in schedule.periods
    )


@pytest.mark.parametrize(
    ("entry", "subject", "fields"),
    [
        ("Any person", None, PERSON),
        ("a vehicle", None, VEHICLE),
        ("a cyclist", None, {"objects": ["bicycle"]}),
        ("someone riding a bicycle", None, {"objects": ["bicycle"]}),
        ("a person, a car or a bike", None, {"objects": ["person", "car", "bicycle"]}),
        ("a red car", None, {"objects": ["car"], "match_subject": True}),
        ("a white van", None, {"objects": ["car", "truck"], "match_subject": True}),
        ("worker without a helmet", None, DESCRIBED_PERSON),
        ("a person who is not wearing a hard hat", None, DESCRIBED_PERSON),
        ("a person lying on the floor", None, DESCRIBED_PERSON),
        ("a person in a hoodie", None, DESCRIBED_PERSON),
        ("a child in the pool area", "a child", DESCRIBED_PERSON | {"region": "pool area"}),
        ("cats and dogs on the lawn", "cats and dogs", {"objects": ["cat", "dog"], "region": "lawn"}),
        ("person in Zone B", "person", PERSON | {"region": "Zone B"}),
        ("any vehicle on site", "any vehicle", VEHICLE | {"region": "site"}),
        ("a person at gate 3", "a person", PERSON | {"region": "gate 3"}),
        ("a person in the night club", "a person", PERSON | {"region": "night club"}),
        ("In the stockroom, a person", "a person", PERSON | {"region": "stockroom"}),
        ("a truck parked in front of the gate", "a truck", {"objects": ["truck"], "region": "gate"}),
        ("a person enters the area", "a person", PERSON | {"trigger": "entry"}),
        ("a vehicle drives into the car park", "a vehicle", VEHICLE | {"trigger": "entry", "region": "car park"}),
        ("a man with a dog enters", "a man with a dog", DESCRIBED_PERSON | {"trigger": "entry"}),
        ("someone crossing the tripwire", "someone", PERSON | {"line": "tripwire"}),
        ("people cross the gate from left to right", "people", PERSON | {"line": "gate", "direction": "forward"}),
        ("anyone walks across line A right to left", "anyone", PERSON | {"line": "line A", "direction": "backward"}),
        ("an unattended bag", "bag", UNATTENDED_BAG),
        ("a bag left behind for 1 minute 30 seconds", "a bag", UNATTENDED_BAG | {"min_duration_s": 90}),
        ("more than 3 people queuing", "people", PERSON | {"min_count": 4}),
        ("at least twenty-five people", "people", PERSON | {"min_count": 25}),
        ("a queue of more than 4 people", "people", PERSON | {"min_count": 5}),
        ("3+ people", "people", PERSON | {"min_count": 3}),
        ("fewer than 2 people", "people", PERSON | {"max_count": 1}),
        ("between 3 and 5 people", "people", PERSON | {"min_count": 3, "max_count": 5}),
        ("no one is at the front desk", "a person", PERSON | {"region": "front desk", "max_count": 0}),
        ("the till is unattended", "a person", PERSON | {"region": "till", "max_count": 0}),
        ("no vehicles allowed in the yard", "vehicles", VEHICLE | {"region": "yard"}),
        ("no more than 10 people allowed", "people", PERSON | {"min_count": 11}),
        ("someone stays longer than 20 seconds", "someone", PERSON | {"min_duration_s": 20}),
        ("a person present for 15+ seconds", "a person", PERSON | {"min_duration_s": 15}),
        ("loitering for half an hour", "a person", PERSON | {"min_duration_s": 1800}),
        ("door left open for five minutes", "door left open", {"min_duration_s": 300}),
        ("someone falls in the bathroom", "someone falls", {"region": "bathroom"}),
        ("smoking near the pumps", "smoking", {"region": "pumps"}),
        ("fall at any time", "fall", {}),
        ("a dog in the field", "a dog", {"objects": ["dog"], "region": "field"}),
        ("no dogs", "dogs", {"objects": ["dog"]}),
        ("no smoking", "smoking", {}),
        ("no cars in the yard", "cars", {"objects": ["car"], "region": "yard"}),
        ("no cars for a minute", "cars", {"objects": ["car"], "max_count": 0, "min_duration_s": 60}),
        ("no people at the desk", "people", PERSON | {"region": "desk", "max_count": 0}),
        ("groups of 4 or more hanging around", "people", PERSON | {"min_count": 4}),
        ("queues of more than 4 at the checkout", "people", PERSON | {"min_count": 5, "region": "checkout"}),
        ("occupancy above 20", "people", PERSON | {"min_count": 21}),
        ("3 people at the same time", "people", PERSON | {"min_count": 3}),
        ("a person at the school gate", "a person", PERSON | {"region": "school gate"}),
        ("someone leaves a bag behind", "bag", UNATTENDED_BAG),
        (
            "a bus blocks the gate for a quarter of an hour",
            "a bus",
            {"objects": ["bus"], "region": "gate", "min_duration_s": 900},
        ),
    ],
)
def test_an_entry_is_split_into_subject_and_conditions(entry, subject, fields):
    assert compile_abnormal(entry) == (Conditions(subject=subject or entry, **fields), [])


@pytest.mark.parametrize(
    "entry",
    [
        *("people fighting", "2 people fighting", "a person climbing a fence", "a car on fire", "car accident"),
        *("a burning car", "a person in distress", "a person on the phone", "water on the floor", "no helmet"),
        *("a car crashes into the wall", "a dog attacks a person", "an unattended child", "loitering", "sun glare"),
        *("a person sat on the floor", "the night guard asleep", "driving on the wrong side", "the shelf is empty"),
        *("shouting at the staff", "una pelea en el patio", "火灾", "a car blocking the gate", "no breathing"),
    ],
)
def test_an_event_is_its_own_subject(entry):
    assert compile_abnormal(entry) == (Conditions(subject=entry), [])


def test_shipped_and_shared_lists_are_their_own_subjects():
    shared_lists = [parse_lists(path.read_text()) for path in SHARED_DATA.glob("*/definitions.json")]
    for lists in (DEFAULT_LISTS, *(layout[-1] for layout in LAYOUTS.values()), *shared_lists):
        assert compile_definitions(lists, OSLO) == Definitions.from_subjects(lists)


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ("between 10pm and 6am", "daily 22:00-06:00"),
        ("(22.00-06.00)", "daily 22:00-06:00"),
        ("from ten pm until 6 a.m. the next day", "daily 22:00-06:00"),
        ("before 6am or after 10pm", "daily 22:00-06:00"),
        ("at night between 10 and 6", "daily 22:00-06:00"),
        ("at night", "daily 20:00-06:00"),
        ("after midnight", "daily 00:00-06:00"),
        ("between 1 and 3 pm", "daily 13:00-15:00"),
        ("between 12pm and 1pm", "daily 12:00-13:00"),
        ("from 18:00 to 24:00", "daily 18:00-00:00"),
        ("Sat & Sun", "sat,sun 00:00-00:00"),
        ("on Sundays", "sun 00:00-00:00"),
        ("on Friday and Saturday nights", "fri,sat 20:00-06:00"),
        ("on Fri and Sat from 10pm to 3am", "fri,sat 22:00-03:00"),
        ("Monday 9am to 5pm Tuesday 10am to 2pm", "mon 09:00-17:00; tue 10:00-14:00"),
        ("from Saturday 6pm to Monday 6am", "sat 18:00-00:00; sun 00:00-00:00; mon 00:00-06:00"),
        ("outside 6am and 6pm", "daily 18:00-06:00"),
        ("outside of opening hours (9am to 5pm)", "daily 17:00-09:00"),
        ("during opening hours (9am-6pm)", "daily 09:00-18:00"),
        ("but not on weekdays", "sat,sun 00:00-00:00"),
        ("at night except on Sundays", "mon 00:00-06:00; mon,tue,wed,thu,fri 20:00-06:00; sat 20:00-00:00"),
        (
            "outside 9 to 5:30 Monday to Saturday",
            "mon,tue,wed,thu,fri 17:30-09:00; sat 17:30-00:00; sun 00:00-00:00; mon 00:00-09:00",
        ),
        (
            "outside 9-5 and at weekends",
            "mon,tue,wed,thu 17:00-09:00; fri 17:00-00:00; sat,sun 00:00-00:00; mon 00:00-09:00",
        ),
    ],
)
def test_hours_become_a_schedule(hours, expected):
    conditions, codes = compile_abnormal(f"someone falls {hours}")
    assert (conditions.subject, format_schedule(conditions.schedule), codes) == ("someone falls", expected, [])


def test_a_schedule_follows_its_zone_across_a_daylight_saving_change():
    schedule = compile_abnormal("fall between 10pm and 6am")[0].schedule
    assert [schedule.includes_time(datetime(2027, 3, day, 4, 30, tzinfo=UTC)) for day in (27, 28)] == [True, False]
    assert compile_abnormal("fall 22:00-06:00 america/new_york")[0].schedule.timezone.key == "America/New_York"


@pytest.mark.parametrize(
    "hours",
    [
        *("after closing", "out of hours", "after dark", "when the shop is closed", "on Sundays and on holidays"),
        *("between 10 and 6", "between 25:00 and 26:00", "at 3am", "in winter", "from 9pm to 5am EST"),
        *("between 10 at night and 6 in the morning", "on school days"),
    ],
)
def test_unknown_hours_widen_the_entry(hours):
    conditions, codes = compile_abnormal(f"fall {hours}")
    assert (conditions.schedule, codes[0]) == (None, "undefined_schedule")


@pytest.mark.parametrize(
    ("entry", "subject", "fields"),
    [
        ("a person except the cleaner on Sundays", "a person", PERSON),
        ("people other than staff in the stockroom", "people", PERSON | {"region": "stockroom"}),
        ("a customer in the stockroom", "a customer", PERSON | {"region": "stockroom"}),
        ("a person not in the office", "a person", PERSON),
        ("a person in the yard or the car park", "a person", PERSON),
        ("a person crossing the line inwards", "a person", PERSON | {"line": "line"}),
        ("a person for 48 hours", "a person", PERSON),
        ("fire for less than 5 seconds", "fire", {}),
        ("more than 2 people fighting", "people fighting", {}),
        ("a car faster than 30 km/h", None, {}),
        ("at night", None, {}),
        ("Person außer 22:00-06:00", None, {}),
        ("una persona por la noche", None, {}),
        ("有人在22点后进入", None, {}),
    ],
)
def test_an_unenforceable_part_is_dropped_with_a_warning(entry, subject, fields):
    assert compile_abnormal(entry) == (Conditions(subject=subject or entry, **fields), ["unenforced_clause"])


def test_a_normal_entry_loses_only_its_hours_and_excuses_no_more():
    normal = ["more than two cars in the yard on weekdays", "cleaners after closing", "walking except on the grass"]
    definitions = compile_definitions(Lists(normal=normal), OSLO)
    [cars] = definitions.list_normal_conditions()
    assert cars == Conditions(subject="more than two cars in the yard", schedule=cars.schedule)
    assert format_schedule(cars.schedule) == "mon,tue,wed,thu,fri 00:00-00:00"
    assert [warning.code for warning in definitions.warnings] == ["undefined_schedule", "unenforced_clause"]
    edited = DefinitionsRequest(normal=normal[2:], conditions={normal[2]: {"subject": "walking on the path"}})
    assert compile_definitions(edited, OSLO).list_normal_conditions() == [Conditions(subject="walking on the path")]


@pytest.mark.parametrize(
    ("entry", "overrides", "expected"),
    [
        ("alarm", {"subject": "a red car", "objects": ["car"]}, {"match_subject": True}),
        ("alarm", {"subject": "a car"}, {"objects": ["car"]}),
        ("alarm", {"subject": "Personen", "objects": ["person"]}, {}),
        ("more than 3 people in the yard", {"region": None}, PERSON | {"subject": "people", "min_count": 4}),
        ("more than 3 people", {"max_count": 1}, PERSON | {"subject": "people"}),
        ("a person enters", {"objects": []}, {"subject": "a person"}),
    ],
)
def test_given_fields_win_and_omitted_fields_are_derived(entry, overrides, expected):
    assert compile_abnormal(entry, **overrides) == (Conditions(**overrides, **expected), [])


def test_given_conditions_update_the_warnings():
    conditions, codes = compile_abnormal(
        "fall after closing", schedule={"periods": [{"start": "18:00", "end": "06:00"}]}
    )
    assert (conditions.schedule.timezone, codes) == (OSLO, [])
    assert compile_abnormal("fall", min_count=2)[1] == ["unenforced_clause"]


def test_an_edited_or_moved_entry_is_compiled_again():
    saved = compile_definitions(Lists(abnormal=["more than 3 people", "a dog in the yard"]), OSLO)
    lists = {"abnormal": ["more than 5 people"], "normal": ["a dog in the yard"]}
    edited = parse_lists(saved.model_copy(update=lists).model_dump_json())
    assert compile_definitions(edited, OSLO) == compile_definitions(Lists(**lists), OSLO)


def test_geometry_names_are_matched_leniently():
    rules = Rules(regions={"Car_Park": TRIANGLE, "area": TRIANGLE}, lines={"Gate": ((0, 0), (0, 1))})
    entries = ["a car in the car park", "a person in the area", "a car crosses the gate line", "a car crosses the line"]
    definitions = compile_definitions(Lists(abnormal=[*entries, "a dog on the lawn"]), OSLO, rules)
    assert [warning.label for warning in definitions.warnings] == ["a dog on the lawn"]
    assert definitions.conditions[entries[1]].region == "area"
    with pytest.raises(ValidationError, match="distinguish"):
        Rules(regions={"Yard": TRIANGLE, "the yard": TRIANGLE})


def test_schedule_spans_are_character_offsets():
    text = "We're open 9 to 5:30 Monday to Saturday."
    assert [text[start:end] for start, end in find_schedule_spans(text)] == ["9 to 5:30", "Monday to Saturday"]


FRAGMENTS = (
    "a|the|no|one|nobody|person|cars|bag|red|left|unattended|empty|is|not|and|or|,|-|(|except|other than|outside|"
    "in|at|on|yard|till|line|enters|crosses|riding|bike|for|more than|fewer than|between|from|to|after|0|3|"
    "999999|2.5|zero hundred|ten|10pm|24:00|noon|seconds|hours|night|all day|Sat|Friday|weekends|closing|"
    "UTC|allowed|falls|İ|ſix|²|٣"
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS.split("|")), min_size=1, max_size=10), st.booleans())
def test_any_entry_compiles_and_round_trips(fragments, is_normal):
    entry = " ".join([*fragments, "x"] if not any(map(str.isalnum, "".join(fragments))) else fragments)
    definitions = compile_definitions(Lists(**{"normal" if is_normal else "abnormal": [entry]}), OSLO)
    assert definitions.conditions[entry] == compile_entry(entry, OSLO, is_normal=is_normal).conditions
    assert compile_definitions(parse_lists(definitions.model_dump_json()), OSLO) == definitions
