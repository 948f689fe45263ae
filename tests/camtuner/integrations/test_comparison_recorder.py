"""Which frames form a pair, for given sequences of polls."""

from dataclasses import replace

import numpy as np
import pytest

from camtuner.core.controls.settings import Settings
from camtuner.core.imaging.jpeg import decode_jpeg
from camtuner.integrations import comparison_recorder
from camtuner.integrations.comparison import MAX_JPEG_BYTES, BaselineScope, encode_bounded_jpeg
from camtuner.integrations.comparison_recorder import MAX_GAP_S, ComparisonRecorder, PollState
from camtuner.scene.subjects.tracks import Box
from camtuner.store.status import Assessment
from tests.moving_scenes import MovingScene

BASELINE = Settings({"shutter": "1/6 s", "contrast": 50})
TUNED = BASELINE | {"shutter": "1/30 s"}
RETUNED = TUNED | {"contrast": 60}
SCOPE = BaselineScope("device", None, BASELINE)
BOX = Box(0.5, 0.4, 0.6, 0.7)


class PollSequence:
    """Feeds a `ComparisonRecorder` with polls of a static scene, 5 s apart."""

    def __init__(self):
        self.recorder = ComparisonRecorder(())
        self.scene = MovingScene()
        self.scope = SCOPE
        self.assessment = Assessment("normal", segment_started_at_s=0)
        self.time_s = 0

    def add_poll(self, settings, *, has_walker=False, gain=1.0, **fields):
        """Adds one poll, and returns its time. `fields` override those of its `PollState`."""
        self.time_s += 5
        image = self.scene.render_image(0)
        if has_walker:
            left = 40 * (self.time_s // 5 % 11)
            image[100:180, left : left + 30] = 250
        flags = {"is_settled": True, "is_write_next": False, "has_frigate_subject": False} | fields
        poll = PollState(self.time_s, self.time_s, settings, self.scope, self.assessment, **flags)
        self.recorder.add_poll((image * gain).astype(np.uint8), poll)
        return self.time_s

    def add_polls(self, settings, poll_count=3, **options):
        """Adds `poll_count` polls with the `options` of `add_poll`."""
        for _ in range(poll_count):
            self.add_poll(settings, **options)

    def tune_camera(self, settings=TUNED):
        """Adds the polls of a trial of `settings` from the baseline, and returns the resulting pair."""
        self.add_poll(BASELINE, is_write_next=True)
        self.add_poll(settings, is_settled=False)
        self.add_poll(settings)
        return self.find_pair(settings)

    def start_segment(self):
        """Makes later polls belong to a new lighting condition."""
        self.assessment = replace(self.assessment, segment_started_at_s=self.time_s)

    def find_pair(self, settings=TUNED):
        return self.recorder.find_comparison(self.scope, settings)


@pytest.fixture
def polls():
    return PollSequence()


def test_pair_skips_unsettled_frames(polls):
    pair = polls.tune_camera()
    assert pair.before.at_s == 5
    assert pair.after.at_s == 15
    assert not pair.before.has_subject
    assert not pair.after.has_subject


def test_pair_prefers_subject_frames(polls):
    polls.add_polls(BASELINE)
    before_at_s = polls.add_poll(BASELINE, has_walker=True)
    polls.add_polls(BASELINE)
    polls.tune_camera()
    polls.add_polls(TUNED)
    after_at_s = polls.add_poll(TUNED, has_walker=True)
    polls.add_polls(TUNED)
    pair = polls.find_pair()
    assert pair.before.at_s == before_at_s
    assert pair.after.at_s == after_at_s
    assert pair.after.subject_box is not None


def test_frigate_subject_has_no_box(polls):
    polls.tune_camera()
    polls.add_poll(TUNED, has_frigate_subject=True)
    assert polls.find_pair().after.has_subject
    assert polls.find_pair().after.subject_box is None


def test_trial_chain_keeps_baseline_frame(polls):
    first_pair = polls.tune_camera()
    polls.add_poll(RETUNED, is_settled=False)
    assert polls.find_pair(RETUNED) is None
    polls.add_poll(RETUNED)
    assert polls.find_pair(RETUNED).before is first_pair.before


def test_undo_restores_earlier_pair(polls):
    pair = polls.tune_camera()
    polls.add_poll(RETUNED, is_settled=False)
    polls.add_poll(TUNED)
    assert polls.find_pair() is pair


def test_recall_reuses_earlier_pair(polls):
    pair = polls.tune_camera()
    polls.start_segment()
    polls.tune_camera(RETUNED)
    polls.start_segment()
    polls.add_polls(TUNED, 5, has_walker=True)
    assert polls.find_pair() is pair


def test_new_lighting_requires_new_baseline_frame(polls):
    polls.tune_camera()
    polls.start_segment()
    polls.add_polls(RETUNED)
    assert polls.find_pair(RETUNED) is None


def test_hidden_dusk_keeps_pair(polls):
    pair = polls.tune_camera()
    polls.time_s += int(MAX_GAP_S)
    polls.add_polls(TUNED, 5, has_walker=True)
    assert polls.find_pair() is pair


def test_unconfirmed_lighting_change_does_not_replace_after(polls):
    pair = polls.tune_camera()
    polls.add_poll(TUNED, gain=0.4, has_frigate_subject=True)
    assert polls.find_pair() is pair


def test_lighting_change_discards_before_frame(polls):
    polls.add_poll(BASELINE, gain=0.4, has_frigate_subject=True)
    assert not polls.tune_camera().before.has_subject


@pytest.mark.parametrize("changes", [{"device_key": "replacement"}, {"profile": "night"}, {"baseline": RETUNED}])
def test_other_scope_has_no_pair(polls, changes):
    polls.tune_camera()
    polls.scope = SCOPE._replace(**changes)
    polls.add_polls(TUNED)
    assert polls.find_pair() is None


@pytest.mark.parametrize(("next_settings", "expected_box"), [(TUNED, BOX), (RETUNED, None)])
def test_burst_frame_requires_unchanged_settings(polls, next_settings, expected_box):
    polls.tune_camera()
    polls.recorder.add_burst_frame(polls.scene.render_image(0), polls.time_s + 1, BOX)
    polls.add_poll(next_settings)
    assert polls.find_pair(next_settings).after.subject_box == expected_box


def test_busy_scene_is_rarely_encoded(polls, monkeypatch):
    images = []
    monkeypatch.setattr(comparison_recorder, "encode_bounded_jpeg", images.append)
    polls.add_polls(BASELINE, 24, has_walker=True)
    polls.tune_camera()
    polls.add_polls(TUNED, 24, has_walker=True)
    assert len(images) <= 5


def test_noisy_frame_fits_size_limit():
    jpeg = encode_bounded_jpeg(np.random.default_rng(0).integers(0, 256, (540, 960, 3), np.uint8))
    assert len(jpeg) <= MAX_JPEG_BYTES
    assert decode_jpeg(jpeg).shape[1] >= 560
