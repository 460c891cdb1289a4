from sightmill.artifacts import Task


def test_suspects_names_are_text_in_the_table_and_the_page_which_shows_sixty(learned):
    reports = learned(Task.ONE_LABEL).reports
    assert ",'=blue" in (reports / "suspects.csv").read_text()
    page = (reports / "suspects.html").read_text()
    assert "Looks like <b>&lt;b&gt;green</b>" in page
    assert page.count("Labelled <b>") == 60
