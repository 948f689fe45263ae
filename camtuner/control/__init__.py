"""Decides which settings to write, and when. It does no I/O: each `Observation` yields one `Decision`.

The package uses these terms (see also docs/explanation/tuning.md):

- Baseline: the user's own camera settings.
- Points: the unit of gains and costs, which is the detector's estimated AP50.
- Adjustment: values of the four image controls (brightness, contrast, colour, sharpness), in percent.
- Preview: a frame rendered as it would look under another adjustment, by a model of the camera's response.
- Trial: a real write that is evaluated on new frames, and then kept or undone.
- Record: the stored trial results of one lighting condition. A recall writes its best settings again.
- Claim: the gain over the baseline that is reported to the user, with its uncertainty.
- Reference: the result that the caps are measured from. It is the baseline, or a kept recovery trial.
- Anchor: the result that the search of the image controls starts from, usually the last kept exposure trial.
- Limit: the maximum shutter time or gain that auto-exposure may use. It has no effect until it is reached.
- Anticipatory limit: a shutter limit that has no effect yet, and is kept so that it is already set at dusk.
"""
