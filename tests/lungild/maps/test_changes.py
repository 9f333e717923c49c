import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungild.maps.changes import changes_of
from lungild.maps.records import Record
from lungild.maps.repeatability import measured_limits, noise_points
from lungild.maps.visits import in_order


def visit(name, ground_glass, lung_ml=4000, patient="p1", flags=(), pattern="ground_glass"):
    percent = {"healthy": 100 - ground_glass, pattern: ground_glass}
    rows = [
        {"region": "lung", "class": key, "ml": lung_ml and lung_ml * value / 100, "percent": value}
        for key, value in percent.items()
    ]
    densities = [{"region": "lung", "ml": lung_ml, "laa950_smoothed_percent": 1.0}]
    columns = {"patient": patient, "visit": name}
    return Record.model_construct(quantities=rows, densities=densities, columns=columns, flags=dict.fromkeys(flags))


def changes(*visits, of="ground_glass"):
    table, _ = changes_of({f"scan{index}": record for index, record in enumerate(visits)})
    return table[table["class"] == of].to_dict("records")


def test_successive_visits_are_subtracted_and_judged():
    small, large = changes(visit("V10", 40, 3900), visit("V1", 10), visit("V2", 10.2), visit("V1", 5, patient="p2"))
    assert list(small)[:8] == ["patient", "from", "to", "region", "class", "ml", "percent", "beyond_noise"]
    assert list(small.values())[:8] == ["p1", "V1", "V2", "lung", "ground_glass", 8, 0.2, False]
    assert list(large.values())[:8] == ["p1", "V2", "V10", "lung", "ground_glass", 1152, 29.8, True]
    assert (large["lung_ml_change"], large["lung_percent_change"], large["large_volume_change"]) == (-100, -2.5, False)


def test_a_change_that_a_shallow_breath_explains_is_not_beyond_noise():
    later = 10 + 1.2 * noise_points("ground_glass", "lung", 13, 0, measured_limits())
    (same_breath,), (shallow,) = (changes(visit("0", 10), visit("1", later, ml)) for ml in (4000, 2800))
    assert same_breath["beyond_noise"] and not shallow["beyond_noise"] and shallow["large_volume_change"]


def test_what_cannot_be_compared_is_withheld():
    (row,) = changes(visit("0", 10), visit("1", 60, 2000, flags=["truncated"]))
    assert row["beyond_noise"] is None and row["flags"] == "truncated"
    table, notes = changes_of({"a": visit("0", 1), "b": visit("0", 2), "c": visit("1", 3)})
    assert table.empty and "two scans of one visit: p1" in notes[0]


def test_pictures_without_volumes_and_other_patterns_are_judged():
    (row,) = changes(
        *(visit(name, amount, None, pattern="cysts") for name, amount in (("0", 1), ("1", 50))), of="cysts"
    )
    assert row["beyond_noise"] and row["percent"] == 49 and not row["large_volume_change"]


@pytest.mark.parametrize(
    "visits",
    [
        ["-1", "0", "1.5", "2", "10"],
        ["Baseline", "2 weeks", "6 months", "1 year"],
        ["0", "week 2", "M6"],
        ["follow-up 2", "follow-up 10"],
        ["2020-11-02", "2021-01-04 00:00:00"],
        ["02/11/2020", "13/01/2021", "01/02/2021"],
        ["11/02/2020", "01/13/2021", "02/01/2021"],
        ["4 Nov 2020", "4 Jan 2021"],
        ["20201102", "20210104"],
        ["pre", "post"],
    ],
    ids=str,
)
@given(st.randoms())
def test_visits_are_ordered_by_what_they_say(visits, random):
    assert in_order(random.sample(visits, len(visits)), visits) == visits


@pytest.mark.parametrize("visits", [["admission", "discharge"], ["01/02/2021", "02/01/2021"], ["ICU 2", "ward 1"]])
def test_visits_that_do_not_tell_keep_the_manifests_order(visits):
    assert in_order(visits, visits) == visits and in_order(visits[::-1], visits) == visits[::-1]
