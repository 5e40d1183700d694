import re
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offbeat
from offbeat.encoders.columns import Spelling
from offbeat.encoders.inference import infer
from offbeat.encoders.numbers import decimal_mark
from offbeat.io.table import Table

UNREADABLE = np.inf


def learnt(cells, name="x"):
    """The column that training makes of `cells`, and a function that reads cells through it."""
    table = Table(pl.DataFrame({name: cells}))
    spelling = Spelling(table, decimal_mark(table, [name]))
    column = infer(table.frame[name], spelling)
    return column, lambda new: column.read(pl.Series(new), spelling)[0].tolist()


def spelt(template, low=1.0, high=900.0, n=40):
    return [template.format(value) for value in np.random.default_rng(0).uniform(low, high, n)]


@pytest.mark.parametrize(
    ("credit", "debit"),
    [
        ("{} CR", "{} DR"), ("{}CR", "{}DR"), ("{} Cr", "{} Dr"), ("{} Cr.", "{} Dr."), ("{} cr", "{} dr"),
        ("{} CR", "{} DB"), ("CR {}", "DR {}"), ("Cr.{}", "Dr.{}"), ("CR{}", "DR{}"), ("{}(Cr)", "{}(Dr)"),
        ("${} CR", "${} DR"), ("USD {} CR", "USD {} DR"), ("CR USD {}", "DR USD {}"), ("{} EUR CR", "{} EUR DR"),
        ("R$ {} C", "R$ {} D"), ("{} H", "{} S"), ("Rs.{} Cr", "Rs.{} Dr"), ("{} Credit", "{} Debit"),
        ("{} CR", "-{} DR"), ("{} CR", "({}) DR"), ("{}", "{} DR"), ("£{}", "£{} Dr"), ("{}", "{} DB"),
    ],
)  # fmt: skip
def test_credits_are_positive_and_debits_negative(credit, debit):
    _, read = learnt(spelt(credit.replace("{}", "{:,.2f}")) + spelt(debit.replace("{}", "{:,.2f}")))
    cells = [credit.format("2,000.00"), debit.format("12.50")]
    assert read(cells) == [2000, -12.5]
    assert [read([cell])[0] for cell in cells] == [2000, -12.5]


@pytest.mark.parametrize(
    ("training", "credit", "debit", "unmarked"),
    [
        (spelt("{:.2f} DR"), 5, -5, 5),
        (spelt("{:.2f} CR"), 5, -5, 5),
        (spelt("{:.2f} Cr"), 5, -5, 5),
        (spelt("{:.2f}"), 5, -5, 5),
        (spelt("{:.2f}") + spelt("{:.2f} CR"), -5, 5, 5),  # a card statement marks only refunds
        ([*spelt("{:.2f}", n=3001), "7.00 CR"], -5, 5, 5),
    ],
)
def test_a_side_may_first_come_in_new_data(training, credit, debit, unmarked):
    assert learnt(training)[1](["5.00 CR", "5.00 Dr.", "5.00"]) == [credit, debit, unmarked]


@pytest.mark.parametrize(
    ("name", "training", "cell", "value"),
    [
        ("x", spelt("{:.2f} dB"), "45.25 dB", 45.25), ("x", spelt("{:.2f} dB"), "-3 DB", -3),
        ("x", spelt("{:.2f} dB"), "3 CR", UNREADABLE), ("x", spelt("{:.1f} DB"), "45 DB", 45),
        ("noise", spelt("{:.2f} db") + spelt("{:.2f}", n=9), "45 db", 45), ("x", spelt("{:.2f} DB"), "-4 DB", -4),
        ("x", spelt("{:.1f} Cr") + spelt("{:.1f}", n=9), "18.2 Cr", 18.2), ("x", spelt("{:.1f}% Cr"), "18% Cr", 0.18),
        ("x", spelt("{:.2f} CR") + spelt("{:.2f} DR"), "4 dB", UNREADABLE), ("x", spelt("{:.2f}"), "4 dB", UNREADABLE),
        ("x", spelt("{:.0f} Cr"), "5 Dr", -5), ("amount", spelt("{:.0f} mm"), "1 cm", 10),
        ("volume", spelt("{:.1f} L"), "500 ml", 0.5), ("x", spelt("{:.0f} ms"), "5 mS", UNREADABLE),
        ("x", spelt("₹{:.2f} Cr", 1, 9) + spelt("₹{:.2f} Lakh", 1, 99), "₹1.5 Cr", 15e6),
    ],
)  # fmt: skip
def test_units_that_look_like_marks_or_multipliers(name, training, cell, value):
    assert learnt(training, name)[1]([cell]) == [pytest.approx(value)]


@pytest.mark.parametrize(
    ("training", "cell", "value"),
    [
        ("USD {:.2f}", "USD 12.50", 12.5), ("USD {:.2f}", "$12.50", 12.5), ("USD {:.2f}", "-USD 3", -3),
        ("€{:.2f}", "12,50 EUR", 12.5), ("CHF {:.2f}", "CHF 1'200.00", 1200), ("CHF {:.2f}", "Fr. 12.-", 12),
        ("R$ {:.2f}", "R$ 1.234,50", 1234.5), ("{:.2f} zł", "1 234,50 PLN", 1234.5), ("${:.2f}", "$1.5bn", 1.5e9),
        ("${:.2f}", "($2.5m)", -2.5e6), ("{:.2f} €", "3 k€", 3000), ("{:.2f}", "£4", 4),
        ("USD {:.2f}", "EUR 12.50", UNREADABLE), ("${:.2f}", "R$ 3", UNREADABLE), ("${:.2f}", "$3 CAD", UNREADABLE),
        ("{:.2f} kg", "$3", UNREADABLE), ("${:.2f}", "3 kg", UNREADABLE), ("${:.2f}", "€3 $", UNREADABLE),
        ("{:.0f} ms", "1.05 s", 1050), ("{:.0f} ms", "250 µs", 0.25), ("{:.0f}ms", "250us", 0.25),
        ("{:.0f} ms", "5000 ns", 0.005), ("{:.0f} s", "2 min", 120), ("{:.0f} s", "2m", 120), ("{:.0f} s", "1h", 3600),
        ("{:.0f} h", "2 days", 48), ("{:.0f} s", "1m30s", 90), ("{:.0f} min", "1h 5min", 65), ("{:.0f} s", "5", 5),
        ("{:.0f} s", "1 hour, 2 minutes and 3 seconds", 3723), ("{:.0f} s", "-1m30.5s", -90.5),
        ("{:.0f} s", "PT1M30S", 90), ("{:.0f} ms", "0 days 00:01:30", 90_000), ("{:.0f} s", "1-00:00:01", 86_401),
        ("{:.0f} secs", "3 Mins.", 180), ("{:.0f} s", "3s 5s", UNREADABLE), ("{:.0f} s", "1:30", UNREADABLE),
        ("{:.0f} ms", "3 kg", UNREADABLE), ("{:.0f} ms", "5%", UNREADABLE), ("{:.0f} ms", "1.2k", UNREADABLE),
        ("{:.0f} B", "3 KB", 3000), ("{:.0f} B", "1.5 MiB", 1.5 * 2**20), ("{:.0f} KB", "16 kbit", 2),
        ("{:.0f} MB", "8 Mb", 1), ("{:.0f} MB", "2 gb", 2048), ("{:.0f} MB", "5 MB/s", UNREADABLE),
        ("{:.0f}Mi", "1Gi", 2**30), ("{:.0f}Mi", "129M", 129e6), ("{:.0f}Mi", "4096", 4096),
        ("{:.0f} Mbps", "1 MB/s", 8), ("{:.0f} Mbps", "1.2 Gbps", 1200), ("{:.0f} mbps", "500 kbit/s", 0.5),
        ("{:.0f} Mbps", "3 MB", UNREADABLE), ("{:.0f} req/s", "120 req/min", 2), ("{:.0f} km/h", "10 m/s", 36),
        ("{:.0f} km/h", "10 mph", 16.09344), ("{:.0f} mg/dL", "1 g/L", 100), ("{:.0f} µg/m³", "1 mg/m3", 1000),
        ("{:.0f} g", "1.2 kg", 1200), ("{:.0f} KG", "1 lb", 0.45359237), ("{:.0f} oz", "7 lb 4 oz", 116),
        ("{:.0f} m", "1.2 km", 1200), ("{:.0f} m", "30 s", UNREADABLE), ("{:.0f} km", "500 m", 0.5),
        ("{:.0f}m", "30s", 0.5), ("{:.0f}m", "2km", 2000), ("{:.0f} cm", "5'11\"", 180.34),
        ("{:.0f} ml", "1.5 L", 1500), ("{:.0f} L", "2 m³", 2000), ("{:.0f} m²", "1 ha", 10_000),
        ("{:.0f} W", "5 mW", 0.005), ("{:.0f} W", "5 MW", 5e6), ("{:.0f} mW", "5 MW", 5e9), ("{:.0f} W", "5 KW", 5000),
        ("{:.0f} W", "5 mw", UNREADABLE), ("{:.0f} MW", "5 mw", 5), ("{:.0f} kW", "5 kWh", UNREADABLE),
        ("{:.0f} V", "5 A", UNREADABLE), ("{:.0f} mV", "1.2 V", 1200), ("{:.0f} \u2126", "4.7 k\u03a9", 4700),
        ("{:.0f} kPa", "1 bar", 100), ("{:.0f} MHz", "2.4 GHz", 2400), ("{:.0f} °C", "212 °F", 100),
        ("{:.0f} °F", "-40 ℃", -40), ("{:.0f} K", "0 °C", 273.15), ("{:.0f} K", "300", 300),
        ("{:.1f}k", "950", 950), ("{:.1f}k", "3M", 3e6), ("{:.1f}K", "1.5B", 1.5e9), ("{:.0f}", "1.2k", 1200),
        ("{:.0f}", "3 million", 3e6), ("{:.0f}", "12 m", UNREADABLE), ("{:.0f}", "12 kg", UNREADABLE),
        ("{:.0f} items", "1 item", 1), ("{:.0f} rpm", "5 RPM", 5), ("{:.0f} rpm", "5 rps", UNREADABLE),
        ("{:.0f}%", "5 %", 0.05), ("{:.0f}%", "0.05", 0.05),
    ],
)  # fmt: skip
def test_one_unit_in_training_and_another_in_one_new_row(training, cell, value):
    assert learnt(spelt(training))[1]([cell]) == [pytest.approx(value)]


def humanised(value, units, base, gap):
    power = min(int(np.log(value) / np.log(base)), len(units) - 1)
    return f"{value / base**power:.{4 if power else 0}f}{gap}{units[power]}".strip()


@pytest.mark.parametrize(
    ("units", "base", "gap"),
    [
        (["B", "kB", "MB", "GB"], 1000, " "), (["B", "KB", "MB", "GB"], 1024, " "), (["b", "kb", "mb", "gb"], 1024, ""),
        (["B", "KiB", "MiB", "GiB"], 1024, " "), (["", "K", "M", "G"], 1024, ""), (["B", "K", "M", "G"], 1024, ""),
        (["", "Ki", "Mi", "Gi"], 1024, ""), (["", "k", "M", "B"], 1000, ""), (["", "K", "M", "B"], 1000, ""),
        (["", "k", "m", "bn"], 1000, ""), (["", "k", "M", "G"], 1000, ""), (["bps", "Kbps", "Mbps", "Gbps"], 1000, " "),
        (["ns", "µs", "ms", "s"], 1000, ""), (["mW", "W", "kW", "MW"], 1000, " "), (["mg", "g", "kg", "t"], 1000, " "),
        (["µm", "mm", "m", "km"], 1000, ""), (["b", "kb", "Mb", "Gb"], 1000, " "),
    ],
)  # fmt: skip
def test_a_column_in_mixed_units_is_proportional_to_the_true_values(units, base, gap):
    values = np.round(10 ** np.random.default_rng(0).uniform(1, 10, 600))
    cells = [humanised(value, units, base, gap) for value in values]
    ratios = learnt(cells)[1](cells) / values
    assert ratios == pytest.approx(ratios[0], rel=2e-4)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("x", ["250m", "500m", "100m", "1", "2"], [0.25, 0.5, 0.1, 1, 2]),  # processors in Kubernetes
        ("x", ["45s", "50s", "2m", "1h"], [45, 50, 120, 3600]),
        ("x", ["800m", "950m", "1.2km"], [800, 950, 1200]),
        ("x", ["850 ms", "900 ms", "0", "1,050 s", "0,999 s", "800 ms"], [850, 900, 0, 1050, 999, 800]),
        ("x", ["512B", "4.0K", "1.5K"], [512, 4096, 1536]),
        ("x", ["128M", "512M", "1G"], [2**27, 2**29, 2**30]),
        ("x", ["23:10:00", "25:10:00", "101:00:01"], [83_400, 90_600, 363_601]),
        ("x", ["1H 30M", "2H 15M"], [1.5, 2.25]),
        ("amount", ["12.50 D", "7.25 D"], [-12.5, -7.25]),
        ("duration", ["00:01:30", "1:02:03", "4:05"], [90, 3723, 245]),
    ],
)
def test_neighbours_tell_what_a_unit_is(name, cells, values):
    assert learnt(cells * 9, name)[1](cells) == pytest.approx(values)


def test_three_decimals_in_one_unit_beside_none_in_another_are_not_thousands():
    with pytest.raises(offbeat.OffbeatError, match="--decimal"):
        learnt([f"{850 + i} ms" for i in range(20)] + [f"1,{100 + i} s" for i in range(20)])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["12A", "3B", "4K", "17C"]), ("x", ["3B", "4K", "2B"]), ("x", ["12C", "14F"]), ("seat", ["1B", "230K"]),
        ("x", ["12", "12a", "12b", "7b"]), ("x", ["2", "2B", "104B"]), ("x", ["CR2032", "CR2025", "DB9"]),
        ("x", ["PHP-7", "PHP-8"]), ("x", ["1 month", "1 year", "2 years", "3 years", "4 years", "never"]),
        ("x", ["3 kg", "4 s", "5 V"]), ("x", ["720p", "1080p", "4K"]), ("x", ["70:30", "50:50", "60:40"]),
        ("children", ["0", "1", "2", "3+"]), ("engine", ["1.6L", "2.0L", "3.0L", "1.4T", "2.0T"]),
        ("plan", ["401k", "403b", "457b"]), ("size", ["2T", "3T", "12M", "24M"]), ("size", ["32B", "34B", "34G"]),
        ("size", ["7.5M", "8M", "8.5B"]), ("x", ["320d", "520d", "300h", "450h"]), ("x", ["1099K", "1099B", "1040"]),
        ("x", ["eth0", "eth1"]), ("room", ["RM101", "RM205"]), ("x", ["COP27", "COP28"]), ("x", ["DB2.1", "DB3.2"]),
        ("x", ["'98", "'99", "'00"]), ("x", ["'0123", "'4567"]),
    ],
)  # fmt: skip
def test_codes_and_bands_stay_categories(name, cells):
    assert learnt(cells * 20, name)[0].type == "category"


@pytest.mark.parametrize(
    ("template", "stray", "description"),
    [("{:.0f}", "5%", ""), ("{:.0f}", "3k", ""), ("{:.0f}s", "7x", "in s"), ("{:.0f}V", "3A", "in V")],
)
def test_one_stray_cell_does_not_set_a_columns_unit(template, stray, description):
    column, _ = learnt([*spelt(template, n=300), stray])
    assert (column.type, column.describe()) == ("number", description)


def test_a_rare_letter_after_a_house_number_is_no_billion():
    _, read = learnt([*spelt("{:.0f}", n=300), "12B", "7.5"])
    assert read(["12B", "-1,200.5"]) == [UNREADABLE, -1200.5]


def test_mixed_currencies_are_named():
    column, _ = learnt(spelt("USD {:.2f}") + spelt("EUR {:.2f}"))
    assert column.describe() == "amounts in different currencies (EUR, USD), which cannot be compared"
    _, read = learnt(spelt("{:.2f}", n=90) + spelt("${:.2f}", n=8) + spelt("€{:.2f}", n=2))
    assert read(["$1", "€1"]) == [1, UNREADABLE]


@settings(max_examples=40)
@given(st.lists(st.timedeltas(timedelta(days=-9), timedelta(days=400)), min_size=1, max_size=5))
def test_durations_read_back(spans):
    _, read = learnt(spelt("{:.1f} s"))
    positive = [abs(span) for span in spans]
    for spell, some in [
        (str, spans),
        (lambda s: str(pd.Timedelta(s)), spans),
        (lambda s: pd.Timedelta(s).isoformat(), positive),
    ]:
        assert read([spell(span) for span in some]) == pytest.approx([s.total_seconds() for s in some], abs=1e-6)


@settings(max_examples=60)
@given(
    st.integers(1, 10**11),
    st.sampled_from([",.", ".,", "'.", " ,"]),
    st.sampled_from(["{} {}", "{}{}", "{1} {0}", "€{} {}", "EUR {} {}", "{} € {}", "{1} EUR {0}"]),
    st.sampled_from([("CR", 1), ("Cr.", 1), ("DR", -1), ("dr", -1), ("DB", -1)]),
)
def test_amounts_read_back(cents, marks, template, side):
    digits = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    _, read = learnt(spelt("€{:.2f} CR") + spelt("€{:.2f} DR"))
    assert read([template.format(digits, side[0])]) == [side[1] * cents / 100]


def test_typed_and_written_durations_agree():
    assert learnt(spelt("{:.0f} ms"))[1]([timedelta(seconds=1.5)]) == [1500]
    assert learnt([timedelta(seconds=s) for s in (1, 5, 3)] * 9)[1](["0 days 00:01:30", "850 ms"]) == [90, 0.85]


@pytest.mark.parametrize(
    ("training", "cell", "expected"),
    [
        (spelt("{:.0f} ms", 800, 900), "9.5 s", r"\d\d\d ms"),
        (spelt("{:,.2f} DR", 20, 30) + spelt("{:,.2f} CR", 40, 50), "9,000.00 DR", r"\d\d [CD]R"),
        (spelt("USD {:.2f}", 20, 30), "USD 1.5bn", r"USD \d\d"),
        (spelt("{:.1f}K", 20, 30), "3M", r"\d\dK"),
        (spelt("{:.0f} KB", 900, 999) + spelt("{:.1f} MB", 1, 2), "3 GB", r"(\d+ KB|[\d.]+ MB)"),
        ([f"26:{minute:02}:00" for minute in range(60)], "99:00:00", r"2\d:\d\d:\d\d"),
    ],
)
def test_reasons_quote_the_cell_and_give_the_expected_value_a_unit(training, cell, expected, tmp_path):
    offbeat.fit({"x": training * 5}, "knn").save(tmp_path / "m.offbeat")
    reason = offbeat.load(tmp_path / "m.offbeat").detect({"x": [cell]})["reason"][0]
    assert re.fullmatch(rf"x {re.escape(cell)} \(expected about {expected}\)", reason)


def test_mixed_units_score_as_the_clean_table_does():
    milliseconds = np.random.default_rng(0).integers(500, 1500, 300)
    cells = [f"{value} ms" if value < 1000 else f"{value / 1000:.3f} s" for value in milliseconds]
    clean, mixed = offbeat.fit({"x": milliseconds[:200]}, "gaussian"), offbeat.fit({"x": cells[:200]}, "gaussian")
    assert mixed.score({"x": cells[200:]}) == pytest.approx(clean.score({"x": milliseconds[200:]}))


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("x", ["1 GB", "2 GB", "500 MB", "1 GB"], [1, 2, 0.5, 1]), ("x", ["1m", "5m", "1h"], [1, 5, 60]),
        ("salary", ["10k", "20k", "1M"], [1e4, 2e4, 1e6]), ("price", ["RM10", "RM25"], [10, 25]),
    ],
)  # fmt: skip
def test_a_fixed_set_that_is_plainly_one_quantity_is_numbers(name, cells, values):
    assert learnt(cells * 20, name)[1](cells) == values


def test_a_rare_letter_does_not_make_litres_a_multiplier():
    _, read = learnt(["1.6L", "2.0L", "3.0L"] * 30 + ["2.0T"] * 9)
    assert read(["2.0L", "99.0L"]) == [2, 99]


@pytest.mark.parametrize(
    ("usual", "rare", "absurd"),
    [
        ("{:,.2f}", "{:,.2f} OD", ["999,999.00 OD", "-999,999.00 OD", "OD 999,999", "999,999.00 overdrawn"]),
        ("${:,.2f}", "€{:,.2f}", ["€9,999,999.00", "£9,999,999.00", "€1.5bn", "(€99,999)"]),
        ("${:,.2f}", "¥{:.0f}00", ["¥99,999,999"]),
        ("{:.0f} ms", "{:.0f} ticks", ["999999 ticks"]),
    ],
)
def test_an_absurd_amount_is_flagged_in_a_spelling_that_training_could_not_read(usual, rare, absurd, tmp_path):
    amounts = np.random.default_rng(0).normal(1500, 300, 400)
    cells = [(usual if row % 20 else rare).format(amount) for row, amount in enumerate(amounts)]
    offbeat.fit({"amount": cells, "x": np.sin(amounts)}, "gaussian").save(tmp_path / "m.offbeat")
    new = {"amount": [rare.format(1600), *absurd], "x": np.zeros(1 + len(absurd))}
    flagged = offbeat.load(tmp_path / "m.offbeat").detect(new)["is_anomaly"]
    assert flagged.to_list() == [False] + [True] * len(absurd)


@pytest.mark.parametrize(
    ("training", "cells", "values"),
    [
        (spelt("{:.0f} ms"), ["'-68 ms", "'-1m30s", "'-"], [-68, -90_000, np.nan]),
        (spelt("{:.2f} CR") + spelt("'-{:.2f} DR"), ["'-12.50 DR", "'+3 CR"], [-12.5, 3]),
        (spelt("{:.1f}"), ["'0123", "'-1'200.5", "''5", "'=1"], [123, -1200.5, UNREADABLE, UNREADABLE]),
        (spelt("'-{:.2f} kg"), ["'-500 g", "2 kg"], [-0.5, 2]),
    ],
)
def test_a_spreadsheets_apostrophe_is_no_part_of_a_number(training, cells, values):
    assert learnt(training)[1](cells) == pytest.approx(values, nan_ok=True)


def test_fit_counts_the_cells_that_do_not_fit_and_quotes_one():
    model = offbeat.fit({"amount": [*spelt("${:.2f}", n=200), "€7.50", "€8.50", "€9.50"]}, "gaussian")
    assert any('3 in "amount", such as "€7.50"' in notice for notice in model.notices)


def test_usual_misfits_in_a_tables_only_column_are_no_alarm():
    model = offbeat.fit({"amount": spelt("${:.2f}", n=380) + spelt("€{:.2f}", n=20)}, "gaussian")
    assert model.detect({"amount": ["€450.00", "€9,999,999.00"]})["is_anomaly"].to_list() == [False, True]
