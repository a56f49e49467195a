import re

from tests.support import ROOT, finish, start_python


def test_the_python_page_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    program = "\n".join([f"import os; os.chdir({str(tmp_path)!r})", *blocks])
    shorter = 'config.update(xe={"steps": 2}, rl={"steps": 0}, data={"loader": "numpy"})\n'
    program = program.replace("captioner = tcic_jax.train", shorter + "captioner = tcic_jax.train")
    output, _ = finish(start_python("-c", program))
    assert len(output.splitlines()) == 3


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            text = target.read_text() if anchor else ""
            headings = [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", text, re.M)
            ]
            assert not anchor or anchor in headings, f"{page.name}: {path}#{anchor}"
