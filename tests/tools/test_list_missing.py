from tools import list_missing


def test_each_absent_name_has_a_reason_and_the_page_is_current():
    matches, unexplained = list_missing.explained(list_missing.absent_names())
    assert unexplained == [], "build them, or give their reason in tools/missing.toml"
    assert list_missing.PAGE.read_text("utf-8") == list_missing.page(matches), "run python -m tools.list_missing"


def test_absent_classes_and_methods_are_found():
    names = ["Trainer", "Trainer.step", "Trainer.fly", "Teleporter", "Teleporter.go", "Parameter", "Parameter.lr_mult"]
    assert list(list_missing.absent_from("gluon", names)) == ["gluon.Trainer.fly", "gluon.Teleporter"]
