"""The examples read files as people save them, or say what is wrong."""

import numpy as np
import pytest

import abi_fast as abi
from examples import diffusion, epidemic
from tests.reference.diffusion import wiener_log_density, with_lapses

DAYS = "date,in_bed\n2020-01-31,3\n2020-02-01,8\n"
TRIALS = "subject,rt,response\n1,0.5,1\n2,0.75,0\n"

SAVED_FORMS = [
    str,
    str.upper,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace(",", ";"),
    lambda text: text.replace(",", "\t"),
    lambda text: text.replace(",", ", ") + ",\n\n",
]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return tmp_path / "data.csv"

    return save


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_the_form_of_a_file_does_not_matter(saved, form):
    assert epidemic.read_counts(saved(form(DAYS)), "in_bed").tolist() == [3, 8]
    table = diffusion.read_trials(saved(form(TRIALS)), ["subject"], "rt", "response")
    assert table.to_numpy().tolist() == [[1, 0.5, 1], [2, 0.75, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DAYS + "Total,11\n", "is a total"),
        (DAYS + "2020-02-03,9\n", "'2020-02-03' follows '2020-02-01'"),
        (DAYS + "2020-02-02,1.5\n", "day 3 has '1.5'"),
        ("in_bed\n3\n\n8\n", "day 2 has ''"),
    ],
)
def test_what_is_not_one_count_a_day_is_refused(saved, text, message):
    with pytest.raises(ValueError, match=message):
        epidemic.read_counts(saved(text), "in_bed")


def test_milliseconds_are_refused_before_any_training(saved):
    with pytest.raises(ValueError, match="in seconds"):
        diffusion.read_trials(saved(TRIALS.replace("0.", "4")), ["subject"], "rt", "response")


@pytest.mark.parametrize("lapse", [False, True])
def test_the_diffusion_likelihood_is_the_reference(lapse):
    model = diffusion.diffusion_model([50], lapse)
    table = model.simulate(20, seed=1)
    likelihood = abi.exact_likelihood(model.prior, diffusion.log_likelihood)
    for values, (rt, response) in zip(table.parameters, table.data.mT.astype(float), strict=True):
        each = wiener_log_density(rt, response, *values[:4])
        expected = with_lapses(each, rt, values[4] if lapse else 0).sum()
        found = likelihood.log_prob(values, {"rt": rt, "response": response})
        np.testing.assert_allclose(found, expected, atol=1e-3)
