import numpy as np
import pandas as pd
import pytest

from tabaudit import AuditError
from tabaudit.data.identifiers import identifying_columns
from tabaudit.data.people import infer_people, person_codes
from tabaudit.data.roles import Roles, make_table

GIVEN = ["Ann", "Omar", "Priya", "John", "Mei", "Lars", "Zbigniew", "Aoife"]
FAMILY = ["Smith", "Patel", "Nguyen", "Garcia", "Okonkwo", "Brandl", "Rossi"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def measured(rows, rng):
    frame = pd.DataFrame(rng.normal(size=(rows, 4)).round(4), columns=list("abcd"))
    return frame.assign(y=(frame.a + frame.b + rng.normal(size=rows) > 0).astype(int))


def clinic(rows, rng):
    age = rng.integers(18, 90, rows)
    return pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["f", "m"], rows),
            "height": rng.normal(170, 10, rows).round(1),
            "ward": rng.choice(list("ABCDEFGH"), rows),
            "pulse": rng.normal(70, 12, rows).round(),
            "y": (age + rng.normal(0, 20, rows) > 55).astype(int),
        }
    )


def coarse(rows, rng):
    """Few discrete columns that depend on each other, so that many people share a row."""
    employed = rng.random(rows) < 0.8
    checks = rng.poisson(np.where(employed, 1.2, 2.5))
    return pd.DataFrame(
        {
            "year": rng.integers(1997, 2003, rows),
            "age": 14 + rng.geometric(0.12, rows),
            "male": rng.random(rows) < 0.9,
            "employed": employed,
            "checks": checks,
            "y": (rng.random(rows) < 0.9 - 0.08 * checks).astype(int),
        }
    )


def repeated(frame, times, rng):
    """The rows, repeated and shuffled, and who each belongs to."""
    who = rng.permutation(frame.index.repeat(times))
    return frame.loc[who].reset_index(drop=True), who


def table_of(frame, holdout=None, **roles):
    return make_table(frame, Roles(target="y", **roles), holdout)


def kept_whole(unit, who):
    """The share of the people with several rows whose rows are in one unit."""
    units = pd.Series(unit).groupby(who)
    return (units.nunique()[units.size() > 1] == 1).mean()


def assert_same_people(unit, who):
    assert kept_whole(unit, who) >= 0.98
    assert len(set(unit)) >= 0.95 * len(set(who))


def assert_nothing_inferred(table):
    assert table.person is None and not table.doubts
    assert len(set(table.unit)) == len(table)


def with_noise(frame, rng):
    numbers = frame.drop(columns="y").select_dtypes("number")
    return frame.assign(**(numbers + rng.normal(0, 0.01, numbers.shape) * numbers.std().to_numpy()))


def with_a_cell_changed(frame, rng):
    changed = np.where(frame.duplicated(), rng.choice(frame.columns[:-1], len(frame)), "")
    return frame.apply(lambda column: column.mask(changed == column.name, rng.permutation(column)))


CHANGES = {
    "timestamp": lambda frame, rng: frame.assign(seen=rng.random(len(frame))),
    "date and visit": lambda frame, rng: frame.assign(
        seen=pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, len(frame)), unit="D"),
        visit=rng.integers(1, 5, len(frame)),
    ),
    "measurements": lambda frame, rng: frame.assign(
        **{f"lab{index}": rng.normal(size=len(frame)).round(2) for index in range(6)}
    ),
    "rounding": lambda frame, rng: frame.mask(frame.index.to_series() % 2 == 0, frame.round(2)),
    "noise": with_noise,
    "a cell": with_a_cell_changed,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("share", [1, 0.1])
@pytest.mark.parametrize("make", [measured, clinic])
def test_near_twins_are_one_person(make, share, change, rng):
    frame, who = repeated(make(400, rng), np.where(rng.random(400) < share, 4, 1), rng)
    table = table_of(CHANGES[change](frame, rng))
    assert kept_whole(table.unit, who) >= 0.9
    assert len(set(table.unit)) >= 0.9 * 400
    assert table.notes and not table.doubts


def test_an_exact_age_that_fixes_sex_and_arm_marks_the_patient(rng):
    patients = pd.DataFrame(
        {
            "age": rng.uniform(30, 80, 200),
            "sex": rng.random(200) < 0.5,
            "arm": rng.random(200) < 0.5,
        }
    )
    frame, who = repeated(patients, rng.integers(1, 9, 200), rng)
    table = table_of(frame.join(measured(len(frame), rng)))
    assert_same_people(table.person, who)
    assert "'age'" in table.notes[-1] and "age" in table.X


def test_visits_listed_together_raise_a_doubt_but_a_sorted_table_does_not(rng):
    patients = clinic(200, rng)[["age", "sex"]]
    frame = patients.loc[patients.index.repeat(rng.integers(1, 7, 200))].reset_index(drop=True)
    frame = frame.join(measured(len(frame), rng))
    assert "--group" in table_of(frame).doubts[0]
    assert_nothing_inferred(table_of(clinic(900, rng).sort_values(["ward", "age"])))


KEYS = {
    "patient_id": lambda who: who,
    "c1": lambda who: [f"P{number:05d}" for number in who],
    "c2": lambda who: [f"p{number}@example.org" for number in who],
    "c3": lambda who: 48_000_001.0 + 7919 * who,
    "c4": lambda who: pd.Categorical([f"555-01{number:05d}" for number in who]),
}


@pytest.mark.parametrize("name", KEYS)
def test_a_key_that_repeats_names_people_and_still_reaches_the_model(name, rng):
    who = rng.permutation(np.repeat(np.arange(200), rng.integers(1, 6, 200)))
    table = table_of(measured(len(who), rng).assign(**{name: KEYS[name](who)}))
    assert_same_people(table.person, who)
    assert table.identifiers == [name] and name in table.X
    assert "@" not in "".join(table.notes) and f"{name!r}" in table.notes[-1]


def test_small_numbers_name_people_if_the_other_columns_bear_that_out(rng):
    frame, who = repeated(clinic(200, rng)[["age", "sex"]], rng.integers(1, 6, 200), rng)
    table = table_of(frame.join(measured(len(who), rng)).assign(c=who))
    assert_same_people(table.person, who)
    assert table.identifiers == ["c"]


def test_a_text_code_names_people_if_their_measurements_are_alike(rng):
    frame, who = repeated(measured(200, rng), rng.integers(1, 6, 200), rng)
    frame[list("abcd")] += rng.normal(0, 0.3, (len(frame), 4))
    table = table_of(frame.assign(code=np.array(letters(200, 5, rng))[who]))
    assert_same_people(table.person, who)


@pytest.mark.parametrize("stand_in", [None, "unknown", "none@example.org", "walk-in"])
def test_people_without_a_key_are_not_one_person(stand_in, rng):
    emails = [f"p{row // 3}@example.org" if row < 150 else stand_in for row in range(600)]
    assert len(set(table_of(measured(600, rng).assign(c=emails)).unit)) == 50 + 450


def test_ordinary_categories_and_rules_between_columns_are_no_people(rng):
    frame, place, day = clinic(2000, rng), rng.integers(0, 600, 2000), rng.integers(0, 500, 2000)
    minutes = rng.normal(180, 50, 2000).round(1)
    table = table_of(
        frame.assign(
            zip=10_000 + place,
            state=place % 40,
            median_income=rng.integers(20_000, 90_000, 600)[place],
            diagnosis=[f"E{code // 10:02d}.{code % 10}" for code in rng.integers(0, 400, 2000)],
            hospital_id=rng.integers(0, 60, 2000),
            admitted=pd.Timestamp("2020") + pd.to_timedelta(day, unit="D"),
            weekday=day % 7,
            temperature=rng.normal(10, 8, 500).round(1)[day],
            minutes=minutes,
            charge=(0.17 * minutes).round(2),
            band=minutes // 50,
        )
    )
    assert_nothing_inferred(table)
    assert table.identifiers == []


@pytest.mark.parametrize("rows", [60, 300, 2000])
@pytest.mark.parametrize("make", [measured, clinic, coarse])
def test_independent_rows_are_independent(make, rows):
    for seed in range(3):
        table = table_of(make(rows, np.random.default_rng(seed)))
        assert table.person is None and not table.doubts
        assert len(set(table.unit)) >= 0.99 * rows


def test_a_survey_weight_that_fixes_sex_and_race_is_no_person(rng):
    stratum = rng.integers(0, 12_000, 3000)
    weights = rng.lognormal(12, 0.6, 12_000).astype(int)
    frame = measured(3000, rng).assign(
        w=weights[stratum], sex=stratum % 3 == 0, race=stratum % 7 == 0
    )
    assert_nothing_inferred(table_of(frame))


def test_a_block_of_gaps_makes_no_twins(rng):
    frame = measured(400, rng).assign(age=rng.integers(30, 80, 400))
    frame.loc[:120, list("abcd")] = np.nan
    assert_nothing_inferred(table_of(frame))


@pytest.mark.parametrize(
    "settle", [{"group": "c"}, {"id": "line"}, {"independent_rows": True, "drop": ("line",)}]
)
def test_a_code_that_may_be_people_is_a_doubt_until_an_option_settles_it(settle, rng):
    frame = measured(600, rng).assign(c=[f"K{code}" for code in rng.integers(0, 200, 600)])
    (doubt,) = table_of(frame).doubts
    assert "--group c" in doubt and "--independent-rows" in doubt
    assert not table_of(frame.assign(line=range(600)), **settle).doubts


def test_an_id_that_repeats_names_the_person_and_a_unique_one_hides_no_twins(rng):
    frame = measured(300, rng).assign(who=np.arange(300) // 3)
    assert (table_of(frame, id="who").person == table_of(frame, group="who").person).all()
    frame, who = repeated(measured(100, rng), 4, rng)
    frame = frame.assign(seen=rng.random(400), visit=range(400))
    assert_same_people(table_of(frame, id="visit").unit, who)
    assert_nothing_inferred(table_of(frame, independent_rows=True))


@pytest.mark.parametrize("roles", [{"id": "patient"}, {"group": "patient"}, {}])
def test_a_member_is_no_holdout(roles, rng):
    data = measured(200, rng).assign(patient=range(1000, 1200))
    table = table_of(data, measured(100, rng).assign(patient=range(1190, 1290)), **roles)
    assert table.left_out == {"holdout_rows_matching_members": 10}


@pytest.mark.parametrize("roles", [{"id": "id"}, {}])
def test_files_that_number_their_own_lines_share_no_people(roles, rng):
    data, holdout = (measured(rows, rng).assign(id=range(rows)) for rows in (200, 100))
    assert table_of(data, holdout, **roles).held_out.sum() == 100


def test_a_holdout_may_lack_the_id(rng):
    data = measured(200, rng).assign(who=np.arange(200) // 2)
    table = table_of(data, measured(100, rng), id="who")
    assert len(set(table.unit)) == 100 + 100


def test_people_who_share_a_row_by_chance_are_different_people(rng):
    frame = coarse(4000, rng)
    assert frame.duplicated().mean() > 0.3
    assert_nothing_inferred(table_of(frame))
    assert table_of(frame[:3000], frame[3000:]).held_out.sum() == 1000
    few_rows = frame[["male", "employed", "y"]]
    assert_nothing_inferred(table_of(few_rows))


@pytest.mark.parametrize("make", [measured, coarse])
@pytest.mark.parametrize("share", [1, 0.15])
@pytest.mark.parametrize("stamp", [None, "serial", "time"])
def test_copies_stay_together(make, share, stamp, rng):
    frame, who = repeated(make(1500, rng), np.where(rng.random(1500) < share, 5, 1), rng)
    if stamp is not None:
        frame["c0"] = range(len(frame)) if stamp == "serial" else rng.random(len(frame))
    assert kept_whole(table_of(frame).unit, who) == 1


def test_the_minimum_counts_people(rng):
    with pytest.raises(AuditError, match="30 people"):
        table_of(repeated(measured(30, rng), 10, rng)[0])
    with pytest.raises(AuditError, match="20 people"):
        table_of(measured(400, rng).assign(patient_id=np.arange(400) % 20))


@pytest.mark.parametrize("roles", [{"group": "patient"}, {"id": "patient"}, {}])
def test_chance_equal_rows_do_not_chain_named_people(roles, rng):
    frame = coarse(3000, rng).assign(patient=np.arange(3000) // 6)
    assert len(set(table_of(frame, **roles).unit)) == 500
    assert len(set(table_of(pd.concat([frame] * 2), **roles).unit)) >= 490


def test_the_order_of_the_rows_does_not_matter(rng):
    frame = with_noise(repeated(clinic(300, rng), 3, rng)[0], rng)
    X, y, order = frame.drop(columns="y"), frame.y.to_numpy(), rng.permutation(900)
    shuffled = person_codes(X.iloc[order], y[order])
    assert (pd.factorize(person_codes(X, y)[order])[0] == shuffled).all()


def test_a_wide_table_is_judged_on_all_its_columns(rng):
    X = pd.DataFrame(rng.normal(size=(300, 200))).assign(flag=0)
    frame, who = repeated(X, 2, rng)
    assert_same_people(person_codes(frame.assign(seen=rng.random(600)), who % 2), who)


@pytest.mark.parametrize("rows", [0, 1, 12, 100])
def test_odd_columns_raise_no_error(rows):
    X = pd.DataFrame(
        {
            "empty": np.full(rows, np.nan),
            "nothing": [None] * rows,
            "constant": "x",
            "endless": np.where(np.arange(rows) % 2, np.inf, 1e300),
            "mixed": [[1, "a", 2.5, None][row % 4] for row in range(rows)],
            "nullable": pd.array([None if row % 3 else row for row in range(rows)], dtype="Int64"),
            "flag": pd.array([[True, None][row % 2] for row in range(rows)], dtype="boolean"),
            "span": pd.to_timedelta(np.arange(rows) // 2, unit="D"),
            0: pd.date_range("2020", periods=rows, tz="Europe/Paris"),
        }
    )
    assert len(infer_people(X, np.arange(rows) % 2).unit) == rows
    assert set(identifying_columns(X, None)) <= {"nullable"}


def letters(rows, length, rng):
    return ["".join(rng.choice(list("bdfgklmnprstvaeiou"), length)).title() for _ in range(rows)]


IDENTIFYING = {
    "first names": lambda rows, rng: rng.choice(GIVEN, rows),
    "surnames": lambda rows, rng: rng.choice(FAMILY, rows),
    "unlisted surnames": lambda rows, rng: rng.choice(letters(300, 7, rng), rows),
    "care homes": lambda rows, rng: rng.choice([f"{n} Mill Road, Leeds" for n in (1, 5, 9)], rows),
    "families": lambda rows, rng: [f"Hauptstraße {row // 4}" for row in range(rows)],
    "mostly empty": lambda rows, rng: letters(8, 9, rng) + [None] * (rows - 8),
    "mostly unknown": lambda rows, rng: ["Unknown"] * (rows - 3) + ["a@b.org", "c@d.org", "e@f.de"],
    "one common value": lambda rows, rng: letters(60, 9, rng) + ["see chart"] * (rows - 60),
    "free text": lambda rows, rng: [f"seen {row % 90} days after a fall" for row in range(rows)],
    "phone": lambda rows, rng: [f"+44 (20) 7946-{row // 2:04d}" for row in range(rows)],
    "account": lambda rows, rng: rng.integers(10**9, 10**10, rows),
    "account as a float": lambda rows, rng: np.r_[rng.integers(0, 10**9, rows - 1), np.nan],
    "shuffled serial": lambda rows, rng: rng.permutation(rows) + 500,
    "drawn without ties": lambda rows, rng: rng.choice(np.arange(10**4, 3 * 10**4), rows, False),
}


@pytest.mark.parametrize("kind", IDENTIFYING)
def test_identifiers_are_found_whatever_they_are_called(kind, rng):
    X = clinic(1500, rng).assign(c=IDENTIFYING[kind](1500, rng))
    assert identifying_columns(X, None) == ["c"]
    frame, who = repeated(X, np.where(X.index < 30, 100, 2), rng)
    assert identifying_columns(frame, who) == ["c"]


def test_ordinary_features_are_not_identifiers(rng):
    X = pd.DataFrame(
        {
            "c0": rng.lognormal(12, 0.6, 1000).astype(int),
            "c1": rng.integers(100, 900, 1000) * 1000,
            "c2": rng.choice(["Ohio", "Texas", "Georgia", "Virginia", "Utah", "Iowa"], 1000),
            "c3": rng.choice(["2020-01-05", "2021-11-30", "12345-6789"], 1000),
            "salary": rng.integers(100_000, 400_000, 1000),
            "account_length": rng.integers(1, 240, 1000),
            "number_of_calls": rng.integers(0, 60, 1000),
            "Rating Agency Name": rng.choice(letters(6, 8, rng), 1000),
            "drug_name": rng.choice(letters(80, 8, rng), 1000),
            "phone": rng.choice(["yes", "no"], 1000),
        }
    )
    assert identifying_columns(X, None) == []


def test_one_id_entered_twice_does_not_hide_the_people(rng):
    people = measured(100, rng)
    visits = people.loc[people.index.repeat(5)].assign(seen=rng.random(500), visit=range(500, 1000))
    visits.iloc[1, -1] = 500
    assert len(set(make_table(visits, Roles(target="y", id="visit")).unit)) == 100


def test_equal_numbers_from_one_are_people_only_if_their_rows_are_alike(rng):
    first, others = (measured(200, rng).sort_values("a").assign(n=range(1, 201)) for _ in range(2))
    assert make_table(first, Roles(target="y", id="n"), others).held_out.sum() == 200
    later = first.copy()
    later[list("abcd")] += rng.normal(size=(200, 4)) / 3
    with pytest.raises(AuditError, match="holdout less any members"):
        make_table(first, Roles(target="y", id="n"), later)
