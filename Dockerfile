FROM python:3.15-slim

# Redis is for `watchword serve` in one container; compose.yaml runs its own.
# On a GPU, Triton compiles its kernel launchers with gcc at run time.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev redis-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /cache watchword \
    && install -d -o watchword -g watchword /data /cache

# The dependencies come first, so that a change to the code reuses their layer of several GB.
WORKDIR /src
COPY pyproject.toml .
RUN python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
    print(*project['dependencies'], *project['optional-dependencies']['s3'], sep='\n')" \
    | pip install --no-cache-dir -r /dev/stdin
COPY . .
RUN pip install --no-cache-dir --no-deps .

USER 10001
WORKDIR /data
ENV HOME=/cache WATCHWORD_DATA_DIR=/data WATCHWORD_CACHE_DIR=/cache/watchword HF_HOME=/cache/huggingface PYTHONUNBUFFERED=1
VOLUME /data /cache
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(f\"http://127.0.0.1:{os.getenv('WATCHWORD_PORT') or 8000}/healthz\", timeout=4)"]
ENTRYPOINT ["watchword"]
CMD ["serve", "--host", "0.0.0.0"]
