from jaxdrive import load_study
from tests.rigs import ROOT


def test_road_trips_are_followed_for_ten_seconds(outside_data):
    study = load_study(ROOT / "identification" / "bmw_i3_trips", outside_data("measured/bmw_i3_trips"))
    result = study.fit()
    assert result.converged
    assert result.validation["speed"].rmse * 3.6 < 2.30
    left_out = result.cross_validation["TripA03"]
    assert left_out["settled"]
    assert not left_out["validation"]["speed"].in_sample
