"""Opt-in: `pip install 'transformers[serving]'`, and set LANGCOMM_REAL_SERVER=1."""

import os
import socket
import subprocess
import sys
import time

import pytest

from langcomm_data.dataset import load_dataset

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = pytest.mark.skipif(
    not os.environ.get("LANGCOMM_REAL_SERVER"), reason="set LANGCOMM_REAL_SERVER=1 to run a model"
)


@pytest.fixture
def real_server_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host, port = listener.getsockname()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    log_path = tmp_path / "server.log"
    with (
        log_path.open("w") as output,
        subprocess.Popen(
            [*command, f"--host={host}", f"--port={port}", "--device=cpu", "--dtype=float32"],
            stdout=output,
            stderr=output,
        ) as process,
    ):
        try:
            deadline = time.monotonic() + 300
            while "Uvicorn running" not in log_path.read_text():
                assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()
                time.sleep(0.5)
            yield f"http://{host}:{port}/v1"
        finally:
            process.kill()


def test_small_real_model_triggers_the_invalid_reply_warning(collect, real_server_url):
    result = collect(
        env="predator_prey",
        env_config='{"max_steps": 2}',
        episodes=1,
        model=MODEL,
        base_url=real_server_url,
        embedder=None,
        max_tokens=48,
        corrections=1,
    )
    print(result.out)
    assert result.status == 0, result.err
    assert "replies were invalid" in result.out
    dataset = load_dataset("out.parquet")
    assert len(dataset) == 6
    assert dataset.info.chat.completion_tokens > 0
