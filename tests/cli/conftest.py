import sys

import pytest

from freshrank.cli import main


@pytest.fixture
def freshrank(stack, store, topic, monkeypatch, capsys):
    """Run the command in this process; return what it prints."""
    for name, value in stack.env(topic).items():
        monkeypatch.setenv(name, value)

    def freshrank(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["freshrank", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        if (ending.value.code or 0) != status:
            raise ending.value
        return capsys.readouterr()

    return freshrank
