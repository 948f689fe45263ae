"""The policy format, which serializes an agent's learnt state to a file or a stored blob."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from camtuner.agent.experience import Experience
from camtuner.agent.exposure_values import EXPOSURE_COLUMNS, ExposureWeights
from camtuner.agent.image_actions import IMAGE_ACTIONS
from camtuner.agent.image_values import PRIOR_ROW_LENGTH, Prior
from camtuner.agent.paper import ACTION_COUNT, STATE_LENGTH, PaperAgent
from camtuner.agent.policy_migration import migrate_image_weights
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.agent.tile_coding import WeightTable
from camtuner.core.archives import ArchiveFormat, ArchiveHeader, Arrays, validate_array
from camtuner.scene.reward import SubjectReward

SHIPPED_DIRECTORY = Path(__file__).with_name("policies")

Agent = SarsaAgent | PaperAgent
PolicyName = Literal["dyna", "paper"]


@dataclass(frozen=True)
class Policy:
    """An agent, with the name of the analytic that it was trained for."""

    analytic: str
    agent: Agent

    @property
    def name(self) -> PolicyName:
        """The value of the `policy` configuration key that selects this kind of agent."""
        return "dyna" if isinstance(self.agent, SarsaAgent) else "paper"

    @classmethod
    def create_empty(cls, analytic: str, name: PolicyName) -> "Policy":
        """Returns an untrained policy of the kind `name` for `analytic`."""
        return cls(analytic, SarsaAgent() if name == "dyna" else PaperAgent())


class _PolicyHeader(ArchiveHeader):
    """The header of a policy archive. The field names are stored keys."""

    policy: PolicyName
    analytic: str
    age_s: float = 0.0
    experiences: list[Experience]
    exposure_scene_count: NonNegativeInt = 0
    exposure_trial_count: NonNegativeInt = 0


FORMAT = ArchiveFormat(
    "policy",
    _PolicyHeader,
    version=2,
    max_size_mb=128,
    remedy="Give one from `camtuner qtable export` or `camtuner pretrain`.",
)


def encode_policy(policy: Policy) -> bytes:
    """Serializes `policy` and returns the bytes of a binary archive in the current format version: a header with the
    analytic and experiences, and the agent's weights or Q-table as NumPy arrays.
    """
    agent = policy.agent
    header = _PolicyHeader(
        version=FORMAT.version, policy=policy.name, analytic=policy.analytic, experiences=agent.experiences
    )
    if isinstance(agent, PaperAgent):
        header.age_s = agent.age_s
        states = np.array(list(agent.table), np.int8).reshape(-1, STATE_LENGTH)
        values = np.array(list(agent.table.values()), np.float32).reshape(-1, ACTION_COUNT)
        return FORMAT.pack(header, {"states": states, "values": values})

    header.exposure_scene_count = agent.exposure_weights.scene_count
    header.exposure_trial_count = agent.exposure_weights.trial_count
    arrays: Arrays = {
        "image_keys": agent.image_weights.keys,
        "image_weights": agent.image_weights.rows,
        "exposure_keys": agent.exposure_weights.table.keys,
        "exposure_weights": agent.exposure_weights.table.rows,
        "prior_scenes": np.array(list(agent.prior.scene_counts.items()), np.int64).reshape(-1, 2),
        "prior_rows": np.array(list(agent.prior.rows.values()), np.float32).reshape(-1, PRIOR_ROW_LENGTH),
    }
    return FORMAT.pack(header, arrays)


def decode_policy(data: bytes, source: str, subject: str | None = None) -> Policy:
    """Returns the `Policy` in the archive bytes `data`. Raises `InvalidInputError`, which names `source`, if they are
    invalid.

    Version 1 had no exposure weights, and ran with the shipped ones. It gets those for `subject`, which defaults to the
    subject of its own analytic.
    """
    with FORMAT.unpack(data, source) as (header, arrays):
        for experience in header.experiences:
            percents = (*experience.home, *experience.preferred)
            if min(experience.light) < 0 or not all(0 <= percent <= 100 for percent in percents):
                raise ValueError("an experience is out of range")
        if header.policy == "paper":
            return Policy(header.analytic, _decode_paper_agent(header, arrays))

        if header.version == 1:
            image_weights = migrate_image_weights(arrays["values"])
            exposure_weights = load_shipped_exposure_weights(subject or SubjectReward({header.analytic: 1}).subject)
        else:
            image_weights = _decode_table(arrays, "image", len(IMAGE_ACTIONS))
            exposure_table = _decode_table(arrays, "exposure", len(EXPOSURE_COLUMNS))
            exposure_weights = ExposureWeights(exposure_table, header.exposure_scene_count, header.exposure_trial_count)
        agent = SarsaAgent(image_weights, _decode_prior(arrays), exposure_weights, header.experiences)
        return Policy(header.analytic, agent)


def read_policy(path: Path, subject: str | None = None) -> Policy:
    """Reads the file at `path` and returns its `Policy`. Raises `InvalidInputError` if it is unreadable or invalid.

    `subject` selects the exposure weights for a version 1 file.
    """
    return decode_policy(FORMAT.read(path), str(path), subject)


def load_shipped_exposure_weights(subject: str) -> ExposureWeights:
    """Returns the pre-trained exposure weights that are shipped for the kind of subject `subject`."""
    agent = read_policy(SHIPPED_DIRECTORY / f"{subject}.policy").agent
    assert isinstance(agent, SarsaAgent)
    return agent.exposure_weights


def _decode_table(arrays: Arrays, prefix: str, column_count: int) -> WeightTable:
    """Returns the `WeightTable` in a policy archive's arrays `{prefix}_keys` and `{prefix}_weights`.

    Raises `ValueError` if the keys are not strictly ascending, or the weights are invalid.
    """
    keys = arrays[f"{prefix}_keys"].astype(np.int64, casting="safe")
    if keys.ndim != 1 or (np.diff(keys) <= 0).any():
        raise ValueError("the keys are not in ascending order")
    return WeightTable(keys, validate_array(arrays[f"{prefix}_weights"], (len(keys), column_count)))


def _decode_prior(arrays: Arrays) -> Prior:
    """Returns the `Prior` (pre-trained action values) in a policy archive's `arrays`.

    Raises `ValueError` if a scene count is not positive, or the rows are invalid.
    """
    tiles, scene_counts = arrays["prior_scenes"].astype(np.int64).reshape(-1, 2).T.tolist()
    if min(scene_counts, default=1) < 1:
        raise ValueError("a scene count is not positive")
    rows = validate_array(arrays["prior_rows"], (len(tiles), PRIOR_ROW_LENGTH))
    return Prior(tiles, scene_counts, list(_get_shared_rows(rows.tobytes())))


@lru_cache(maxsize=2)
def _get_shared_rows(data: bytes) -> np.ndarray:
    """Returns the bytes `data` as a read-only 2-D float32 array of pre-trained action values.

    The result is cached, so that cameras with the same pre-training share one copy.
    """
    return np.frombuffer(data, np.float32).reshape(-1, PRIOR_ROW_LENGTH)


def _decode_paper_agent(header: _PolicyHeader, arrays: Arrays) -> PaperAgent:
    """Returns a `PaperAgent` with the Q-table in a policy archive's `arrays`, and the experiences and age in its
    `header`. Raises `ValueError` for an invalid array.
    """
    state_count = len(arrays["states"])
    states = (tuple(map(int, state)) for state in validate_array(arrays["states"], (state_count, STATE_LENGTH)))
    rows = validate_array(arrays["values"], (state_count, ACTION_COUNT))
    return PaperAgent(zip(states, rows, strict=True), header.experiences, header.age_s)
