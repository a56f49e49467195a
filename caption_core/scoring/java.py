"""Runs the Java programs that pycocoevalcap ships.

Its own wrappers write inside the installed package, hang on some captions, and download unasked.
"""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UserError

# Or the tokens and scores would depend on the user's locale.
_PORTABLE = ("-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US")


class JavaError(UserError):
    """A Java program could not do its work."""


def java_version() -> int:
    """The major version of the `java` on the PATH, which must work."""
    try:
        found = re.search(r'version "(?:1\.)?(\d+)', run_java(["-version"]).stderr)
        cause = "it does not give its version"
    except JavaError as error:
        found, cause = None, str(error)
    if not found:
        raise JavaError(
            f"--official needs a working Java on the PATH ({cause}). Install one, as with "
            "`apt install default-jre-headless`, or leave --official out."
        )
    return int(found[1])


def java_tokens(captions: Sequence[str]) -> list[str]:
    """The official tokens, which are Stanford's less punctuation, joined by spaces."""
    from pycocoevalcap.tokenizer import ptbtokenizer

    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    program = ["-cp", jar, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    dropped = set(ptbtokenizer.PUNCTUATIONS)
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in dropped)
        for line in filter_lines(program, captions)
    ]


def filter_lines(arguments: Sequence[object], lines: Sequence[str]) -> list[str]:
    """The program's answer to each line."""
    # Java also ends a line at \r, \v, \f and U+2028, which would move all later answers.
    text = "".join(re.sub(r"[^\S \xa0]", " ", line) + "\n" for line in lines)
    answers = run_java(arguments, text).stdout.split("\n")[:-1]
    if len(answers) != len(lines):
        raise JavaError(
            f"java answered {len(lines):,} lines with {len(answers):,}, so captions would land on "
            "the wrong images. Remove any markup from the captions, or leave --official out."
        )
    return answers


def run_java(arguments: Sequence[object], text: str = "") -> subprocess.CompletedProcess[str]:
    command = ["java", *_PORTABLE, *map(str, arguments)]
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise JavaError(f"java did not start: {error.strerror}") from None
    if done.returncode:
        # A stack trace's frames are indented. A JVM that cannot start says why on stdout.
        said = re.findall(r"^\S.*", done.stderr.strip() or done.stdout, re.MULTILINE)
        raise JavaError(f"java exited with status {done.returncode}: {' '.join(said[-3:]):.400}")
    return done
