import re
from pathlib import Path


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    blocks, names = re.findall(r"```python\n(.*?)```", manual, re.DOTALL), {}
    assert len(blocks) >= 3
    for block in blocks:
        exec(block, names)  # noqa: S102
