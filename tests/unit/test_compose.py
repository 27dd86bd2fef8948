"""Checks compose.yaml, as Docker Compose resolves it, against the program that it runs."""

import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from service.cli.main import app
from tests.support.programs import find_program
from workers.detection.review.window_buffer import EARLIER_FRAME_COUNT, THOROUGH_FRAME_COUNT
from workers.suvad.prompts import MAX_NORMAL_CHARS
from workers.video.sampling.sampler import SNAPSHOT_SIDE_PX

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
WATCHWORD_SERVICE_NAMES = [name for name, service in SERVICES.items() if "build" in service]
QWEN_TOKEN_SIDE_PX = 32


@pytest.fixture
def resolve_services(tmp_path):
    """Return the services of every profile, given the contents of `.env`."""

    def run_config(**variables):
        shutil.copy(ROOT / "compose.yaml", tmp_path)
        (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
        command = [find_program("docker-compose"), "--profile", "*", "config", "--format", "json"]
        environment = {"HOME": str(tmp_path)}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))["services"]

    return run_config


@pytest.mark.parametrize(
    ("variables", "expected_port"),
    [
        ({}, ("127.0.0.1", "8000", 8000)),
        ({"WATCHWORD_PORT": 9000}, ("127.0.0.1", "9000", 9000)),
        ({"WATCHWORD_PORT": 9000, "WATCHWORD_PUBLISH": "0.0.0.0:80"}, ("0.0.0.0", "80", 9000)),
    ],
)
def test_only_the_gateway_port_is_published_and_by_default_on_loopback(resolve_services, variables, expected_port):
    services = resolve_services(**variables)
    assert [name for name, service in services.items() if "ports" in service] == ["gateway"]
    [port] = services["gateway"]["ports"]
    assert (port["host_ip"], port["published"], port["target"]) == expected_port
    assert int(services["gateway"]["environment"].get("WATCHWORD_PORT") or 8000) == port["target"]


def test_no_setting_in_the_env_file_is_overridden(resolve_services):
    names = {name for service in WATCHWORD_SERVICE_NAMES for name in SERVICES[service]["environment"]}
    variables = dict.fromkeys(names, "9000")
    services = resolve_services(**variables)
    assert {name: services[name]["environment"] for name in WATCHWORD_SERVICE_NAMES} == dict.fromkeys(
        WATCHWORD_SERVICE_NAMES, variables
    )


def test_redis_and_vllm_default_to_the_bundled_services(resolve_services):
    services = resolve_services()
    redis_urls = {services[name]["environment"]["WATCHWORD_REDIS_URL"] for name in WATCHWORD_SERVICE_NAMES}
    assert redis_urls == {"redis://redis:6379/0"}
    assert services["review-gpu"]["environment"]["WATCHWORD_VLM_URL"] == "http://vllm:8000/v1"


def test_vllm_limits_fit_the_largest_review_request():
    options = dict(argument.split("=", 1) for argument in SERVICES["vllm"]["command"][1:])
    frame_count = max(THOROUGH_FRAME_COUNT, 2 * EARLIER_FRAME_COUNT)
    required_tokens = frame_count * math.ceil(SNAPSHOT_SIDE_PX / QWEN_TOKEN_SIDE_PX) ** 2 + MAX_NORMAL_CHARS
    assert required_tokens <= int(options["--max-model-len"]) <= 1.5 * required_tokens
    expected_limit = {"count": frame_count, "width": SNAPSHOT_SIDE_PX, "height": SNAPSHOT_SIDE_PX}
    assert json.loads(options["--limit-mm-per-prompt"])["image"] == expected_limit


def test_the_image_has_a_c_compiler_for_triton():
    [packages] = re.findall(r"apt-get install (.*)", (ROOT / "Dockerfile").read_text())
    assert {"gcc", "libc6-dev"} <= set(packages.split())


@pytest.mark.parametrize("name", WATCHWORD_SERVICE_NAMES)
def test_the_command_line_accepts_each_command_and_option(name):
    result = CliRunner().invoke(app, [*SERVICES[name]["command"], "--help"])
    assert result.exit_code == 0, result.output
