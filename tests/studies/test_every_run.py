from jaxdrive.studies.schema import read_study

STUDY = """
format = 1
model.ready_made = "sliding_mass"
every_run = { mask = "speed > 1", horizon = 10, values = { "mass.mass" = 3 } }
runs = ["a.csv", { log = "b.csv", horizon = 5, values = { "load.constant" = 2 } }]
validation = [{ log = "c.csv", horizon = false }]
"""


def test_shared_keys_reach_every_run_unless_it_replaces_or_drops_them(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    study = read_study(tmp_path / "study.toml")
    runs = [*study.runs, *study.validation]
    assert [run.mask for run in runs] == ["speed > 1"] * 3
    assert [run.horizon for run in runs] == [10, 5, None]
    assert runs[1].values == {"mass.mass": 3, "load.constant": 2}
