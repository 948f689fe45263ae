"""Renames controls in a stored ownership state, after a driver has given their ids to other device fields."""

from collections.abc import Mapping
from dataclasses import replace

from camtuner.core.controls.renames import rename_keys
from camtuner.store.ownership_state import OwnershipState, Profile


def rename_controls(state: OwnershipState, new_keys: Mapping[str, str]) -> OwnershipState:
    """Returns `state` with each key in `new_keys` replaced by its value there, in every profile and history."""

    def rename_profile(profile: Profile) -> Profile:
        """Returns `profile` with its controls under their new keys."""
        return replace(
            profile,
            controls=rename_keys(profile.controls, new_keys),
            first_values=rename_keys(profile.first_values, new_keys),
            former_baselines=tuple(rename_keys(baseline, new_keys) for baseline in profile.former_baselines),
        )

    histories = tuple(
        replace(
            history,
            active=rename_profile(history.active),
            inactive=tuple(map(rename_profile, history.inactive)),
            is_shared=rename_keys(history.is_shared, new_keys),
            reset_controls=tuple(new_keys.get(name, name) for name in history.reset_controls),
        )
        for history in state.histories
    )
    return replace(
        state,
        values=rename_keys(state.values, new_keys),
        histories=histories,
        initial_values=rename_keys(state.initial_values, new_keys),
        tuned_values=rename_keys(state.tuned_values, new_keys),
        unconfirmed_values=rename_keys(state.unconfirmed_values, new_keys),
    )
