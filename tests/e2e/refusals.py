"""What every command must do when it refuses its input."""


def refusal(octavo, *arguments):
    """The message of a command that must blame its input, give a remedy and print no result."""
    result = octavo(*arguments, status=2)
    assert result.stdout == ""
    assert "try: " in result.stderr
    return result.stderr


def run_refusal(octavo, engine, data, *flags):
    message = refusal(octavo, "run", engine, "--inputs", data, "--outputs", "refused.npz", *flags)
    assert not [*octavo.folder.glob("refused.npz"), *octavo.folder.glob(".*")]
    return message
