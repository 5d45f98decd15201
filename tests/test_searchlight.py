import mne_rsa
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from rsa_simulation import listener
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist

from heschl.core.errors import InputError
from heschl.rsa import searchlight, searchlight_rdms
from heschl.rsa.group import Group
from heschl.rsa.patches import in_space, neighbourhoods, on_surface

CPU = torch.device("cpu")


def reference(data, patches, window, step):
    starts = range(0, data.shape[2] - window + 1, step)
    cut = [[data[:, patch, s : s + window].astype(float) for s in starts] for patch in patches]
    return np.array([[pdist(x.reshape(len(x), -1), "correlation") for x in own] for own in cut])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    items=st.sampled_from([2, 3, 16, 17, 33, 129, 150]),
    window=st.integers(3, 9),
    step=st.integers(1, 11),
    dtype=st.sampled_from([np.float32, np.float64, np.int16]),
    seed=st.integers(0, 1000),
)
def test_rdms_are_scipys(items, window, step, dtype, seed):
    rng = np.random.default_rng(seed)
    data = (1000 * rng.normal(size=(items, 9, 14))).astype(dtype)
    patches = [rng.integers(0, 9, size) for size in (1, 2, 5, 12)]  # some name a point twice
    rdms = searchlight_rdms(data, patches, window=window, step=step)
    np.testing.assert_allclose(rdms, reference(data, patches, window, step), rtol=0, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 2.5, 1e2, 1e5])
@pytest.mark.parametrize("shape", [(1, 1, 1), (12, 1, 1), (1, 80, 1), (12, 80, 1), (1, 1, 80)])
def test_tesla_with_an_offset_of_any_shape(shape, offset, dtype):
    rng = np.random.default_rng(0)
    steps = np.sort(rng.choice([-1, 1], shape))[..., ::-1]
    steps = np.sort(steps, axis=1)  # so that patches differ in their means
    data = (1e-13 * (rng.normal(size=(12, 80, 80)) + offset * steps)).astype(dtype)
    patches = [np.arange(70), np.arange(30), np.arange(60, 80)]
    rdms = searchlight_rdms(data, patches)
    np.testing.assert_allclose(rdms, reference(data, patches, 60, 10), rtol=0, atol=1e-5)


@pytest.mark.parametrize("few", [0, 1], ids=["all split", "each redone"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_smooth_fields_whose_patches_are_nearly_uniform(few, dtype, monkeypatch):
    monkeypatch.setattr(searchlight, "_FEW", few)
    rng = np.random.default_rng(0)
    data = (1e-13 * gaussian_filter(rng.normal(size=(140, 120, 70)), (0, 20, 60))).astype(dtype)
    patches = [np.arange(first, first + 3 + first // 4) for first in range(0, 90, 10)]
    data[7, patches[2]] = data[7, 20, 0]
    rdms, whole = searchlight_rdms(data, patches), np.arange(9) != 2
    expected = reference(data, [patches[p] for p in np.flatnonzero(whole)], 60, 10)
    np.testing.assert_allclose(rdms[whole], expected, rtol=0, atol=1e-5)
    assert np.isnan(rdms[2]).sum(1).tolist() == [139, 139]


def test_a_few_items_with_dominant_means_are_redone_alone(monkeypatch):
    rng, redone, exact = np.random.default_rng(0), [], searchlight.correlation_rdm
    data = rng.normal(size=(150, 140, 60)).astype(np.float32)
    for item, offset in {3: 7.0, 70: -7.4, 149: 6.5}.items():
        data[item] += offset * np.repeat([1, -1], 70)[:, None]
    monkeypatch.setattr(searchlight, "correlation_rdm", lambda x: redone.append(len(x)) or exact(x))
    patches = [np.arange(70), np.arange(35, 105), np.arange(70, 140)]
    rdms = searchlight_rdms(data, patches)
    np.testing.assert_allclose(rdms, reference(data, patches, 60, 10), rtol=0, atol=1e-5)
    assert redone == [3, 3]


def test_points_of_very_different_scales_do_not_drown_each_other():
    data = np.random.default_rng(0).normal(size=(6, 4, 60)) * [[1e12], [1e12], [1e-15], [1e-15]]
    data, patches = data.astype(np.float32), [[0, 1], [2, 3], [1, 2]]
    expected = reference(data, patches, 60, 10)
    np.testing.assert_allclose(searchlight_rdms(data, patches), expected, rtol=0, atol=1e-5)


def test_rdms_are_mne_rsas():
    rng = np.random.default_rng(0)
    data, places = 1e-13 * (rng.normal(size=(20, 30, 25)) + 1e4), rng.uniform(0, 0.05, (30, 3))
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    theirs = mne_rsa.searchlight(data.shape, distances, spatial_radius=0.02, temporal_radius=5)
    expected = np.array(list(mne_rsa.rdm_array(data, theirs))).reshape(30, 15, -1)
    rdms = searchlight_rdms(data, in_space(places, 0.02), window=11, step=1)
    np.testing.assert_allclose(rdms, expected, rtol=0, atol=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same():
    data, patches = np.random.default_rng(0).normal(size=(150, 9, 80)), [[0], [1, 2, 8]]
    rdms = searchlight_rdms(data, patches, device="cuda")
    np.testing.assert_allclose(rdms, reference(data, patches, 60, 10), rtol=0, atol=1e-5)


def test_a_constant_item_is_nan_and_spoils_nothing_else():
    data = np.random.default_rng(0).normal(size=(4, 3, 60))
    data[0, :2] = 0.1
    before = data.copy()
    flat, whole = searchlight_rdms(data, [[0, 1], [0, 1, 2]])[:, 0]
    assert np.isnan(flat).tolist() == [True] * 3 + [False] * 3
    assert flat[3:] == pytest.approx(reference(data[1:], [[0, 1]], 60, 10)[0, 0], abs=1e-5)
    assert np.isfinite(whole).all()
    assert np.array_equal(data, before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": np.ones((3, 60))}, "items, points, time"),
        ({"data": np.full((3, 2, 60), np.nan)}, "NaN"),
        ({"window": 61}, "window is 61"),
        ({"window": 0.06}, "whole numbers of samples"),
        ({"step": 0}, "step is 0"),
        ({"patches": [[0], []]}, "Patch 1"),
        ({"patches": [[-1]]}, "from 0 to 1"),
        ({"patches": [[True, False]]}, "point indices"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        searchlight_rdms(**{"data": np.ones((3, 2, 60)), "patches": [[0]]} | change)


def test_the_radius_includes_its_boundary():
    line = (0.0731 + 0.01 * np.arange(7)[:, None] * [0, 1, 0]).astype(np.float32)
    edges = np.column_stack([np.arange(6), np.arange(1, 7)])
    for radius, expected in ((0.02, [1, 2, 3, 4, 5]), (0.0199, [2, 3, 4]), (0, [3])):
        assert in_space(line, radius)[3].tolist() == expected
        assert on_surface(line, edges, np.ones(7, bool), radius)[3].tolist() == expected


def test_a_surface_patch_does_not_jump_a_sulcus_and_stays_in_its_mask():
    # Down one bank and up the other, whose tops are 4 mm apart. Each edge is listed both ways.
    banks = 0.001 * np.array([(0, 0, z) for z in (0, -8, -16)] + [(4, 0, z) for z in (-16, -8, 0)])
    edges = np.array([(i, i + 1) for i in range(5)] + [(i + 1, i) for i in range(5)])
    assert on_surface(banks, edges, np.ones(6, bool), 0.02)[0].tolist() == [0, 1, 2, 3]
    mask = np.array([1, 0, 0, 1, 1, 1], bool)
    assert [p.tolist() for p in on_surface(banks, edges, mask, 0.02)][:2] == [[0, 1], [0, 1, 2, 3]]


def test_neighbourhoods_are_compact_whatever_the_order_of_the_points():
    patches = in_space(np.random.default_rng(0).permutation(200)[:, None], 2)
    parts = neighbourhoods(patches, 50)
    assert sorted(np.concatenate(parts)) == list(range(200))
    assert max(len(np.unique(np.concatenate([patches[p] for p in part]))) for part in parts) < 60


def test_the_mean_rdm_and_its_ceiling_are_cronbachs():
    rng = np.random.default_rng(0)
    group = rng.normal(size=(25, 4, 6)) + rng.normal(size=(5, 25, 4, 6))
    patches = [np.array([0, 1]), np.array([1, 2, 3])]
    mean = Group([listener(data) for data in group], patches, CPU).mean(0)
    each = np.array([reference(data, patches, 6, 1)[:, 0] for data in group])
    expected = each.mean(0) - each.mean((0, 2))[:, None]
    np.testing.assert_allclose(mean.rdms, expected, atol=1e-6)
    alpha = 5 / 4 * (1 - each.var(2).sum(0) / each.sum(0).var(1))
    np.testing.assert_allclose(1 - mean.noise / mean.total, alpha, atol=1e-4)
    assert (alpha > 0.3).all()


def test_each_pair_is_averaged_over_the_listeners_who_have_it():
    rng = np.random.default_rng(0)
    group = rng.normal(size=(4, 8, 3, 6))
    items, points = np.ones((4, 8), bool), np.ones((4, 3), bool)
    items[0, 0] = items[1, 5] = points[2, 0] = False
    group[3, 2, 1] = group[:, 4, 2] = 7  # constant for one listener, and for all
    patches = [np.array([0]), np.array([0, 1]), np.array([1]), np.array([2])]
    listeners = [listener(*own) for own in zip(group, items, points, strict=True)]
    mean = Group(listeners, patches, CPU).mean(0)
    assert mean.constant.tolist() == [0, 0, 1, 4]
    assert mean.masked.tolist() == [False, False, False, True]

    for p, patch in enumerate(patches[:3]):
        each = []
        for i, data in enumerate(np.where(items[:, :, None, None], group, np.nan)):
            if len(own := patch[points[i, patch]]) and (i, p) != (3, 2):
                rdm = reference(data, [own], 6, 1)[0, 0]
                each.append(rdm - np.nanmean(rdm))
        expected = np.nanmean(each, axis=0)
        np.testing.assert_allclose(mean.rdms[p], expected - expected.mean(), atol=1e-6)
