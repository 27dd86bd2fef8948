# docker compose up                  everything on the CPU
# docker compose --profile gpu up    the encoder and vLLM on one NVIDIA GPU
name: watchword

x-settings: &settings
  # Every setting can go in .env. Those listed in this file can also come from your shell.
  WATCHWORD_REDIS_URL: ${WATCHWORD_REDIS_URL:-redis://redis:6379/0}
  WATCHWORD_REVIEW:
  WATCHWORD_SENSITIVITY:
  WATCHWORD_TIMEZONE:

x-logs: &logs
  driver: json-file
  options: {max-size: 10m, max-file: "5"}

x-watchword: &watchword
  build: .
  env_file: [{path: .env, required: false}]
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging: *logs
  volumes: [data:/data, cache:/cache]
  depends_on:
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *watchword
  # The image's check asks a gateway. Workers report through Redis, and the gateway's /readyz shows them.
  healthcheck: {disable: true}

x-cpu-settings: &cpu-settings
  <<: *settings
  WATCHWORD_VLM_URL:
  WATCHWORD_VLM_MODEL:
  WATCHWORD_VLM_API_KEY:

x-gpu-settings: &gpu-settings
  <<: *settings
  WATCHWORD_VLM_URL: ${WATCHWORD_VLM_URL:-http://vllm:8000/v1}
  WATCHWORD_VLM_MODEL: &vlm ${WATCHWORD_VLM_MODEL:-Qwen/Qwen3-VL-8B-Instruct}

x-gpu: &gpu
  resources:
    reservations:
      devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  gateway:
    <<: *watchword
    command: [gateway, --host, 0.0.0.0]
    environment:
      <<: *settings
      WATCHWORD_PORT:
      WATCHWORD_TOKEN:
      WATCHWORD_PUBLIC_URL:
    ports: ["${WATCHWORD_PUBLISH:-127.0.0.1:${WATCHWORD_PORT:-8000}}:${WATCHWORD_PORT:-8000}"]

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    logging: *logs
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      retries: 60

  # The empty name puts a service in the default profile, and leaves it out when another is asked for.
  watch:
    <<: *worker
    profiles: ["", cpu]
    command: [worker, watch]
    environment: *cpu-settings

  review:
    <<: *worker
    profiles: ["", cpu]
    command: [worker, review]
    # Alerts come first when the two workers compete for cores.
    cpu_shares: 128
    environment: *cpu-settings

  watch-gpu:
    <<: *worker
    profiles: [gpu]
    command: [worker, watch]
    environment: *gpu-settings
    deploy: *gpu

  review-gpu:
    <<: *worker
    profiles: [gpu]
    command: [worker, review]
    cpu_shares: 128
    environment: *gpu-settings

  vllm:
    image: vllm/vllm-openai:v0.36.0
    profiles: [gpu]
    entrypoint: [vllm, serve]
    command:
      - *vlm
      # The largest request has 4 frames of 960x960 pixels, at 900 tokens each, and a question.
      - --max-model-len=6144
      # The rest of the card is for the encoder.
      - --gpu-memory-utilization=0.85
      - '--limit-mm-per-prompt={"image": {"count": 4, "width": 960, "height": 960}, "video": 0}'
    environment:
      VLLM_NO_USAGE_STATS: "1"
      HF_TOKEN:
    restart: unless-stopped
    shm_size: 8g
    logging: *logs
    volumes: [vllm:/root/.cache]
    deploy: *gpu

volumes:
  data:
  cache:
  redis:
  vllm:
