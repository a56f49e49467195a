from caption_core.scoring.tables import ScoreTable


def test_the_users_text_stays_text():
    lines = [["Model", "p"], ["a|b", "-1.0 ± 2.0"], ["[x]*", ""]]
    table = ScoreTable("t", lines, ["50%_\\input{x}\n\n# <b>"])
    assert "| a\\|b | -1.0 ± 2.0 |" in table.markdown()
    assert table.markdown().endswith("\n\n50%\\_\\\\input{x} \\# \\<b\\>\n")
    assert "b & $-$1.0 $\\pm$ 2.0 \\\\\n{[}x{]}{*} &" in table.latex()
    assert r"50\%\_\textbackslash{}input\{x\} \# \textless{}b\textgreater{}\par" in table.latex()
    assert str(table).splitlines()[1:4] == ["Model            p", "a|b     -1.0 ± 2.0", "[x]*"]
