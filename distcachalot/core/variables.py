"""Dimensions, units and description of every variable in a dataset or store."""

from typing import NamedTuple

from distcachalot.core.targets import TARGETS

LABEL_VARIABLES = (
    *TARGETS,
    "whale",
    "bout",
    "track_offset",
    "label_source",
    "hydrophone_depth",
    "water_depth",
)
EFFORT_VARIABLES = ("searched_hydrophone", "searched_start", "searched_end")


class VariableSpec(NamedTuple):
    dims: str  # separated by spaces
    units: str
    description: str


_CLICK_VARIABLES = {
    "waveform": ("click sample", "1", "samples as a fraction of full scale"),
    "hydrophone": ("click", "", "name of the hydrophone"),
    "time": ("click", "", "time of the onset, in UTC"),
    "file": ("click", "", "source file"),
    "channel": ("click", "1", "channel in the source file, from 1"),
    "position": ("click", "1", "index of the onset sample or row in the source file, from 0"),
    "pick": ("click", "", "identifier in the file of picks"),
    "picked_whale": ("click", "", "whale named by the pick"),
    "has_impulse": ("click", "1", "whether the pick was moved to the onset of an impulse"),
    "level": ("click", "dB", "peak level relative to full scale"),
    "snr": ("click", "dB", "peak level relative to the root mean square of the noise"),
    "clipped": ("click", "1", "whether the recorder was overloaded"),
    "bandwidth": ("click", "Hz", "half the lower of the recorded and stored sample rates"),
    "echo_delay": ("click", "s", "delay of the surface echo, or NaN"),
    "echo_strength": ("click", "dB", "peak level of the surface echo relative to the click"),
    "noise_spectrum": ("click frequency", "dB", "noise power from 0 to half the sample rate"),
    "echogram": (
        "click delay",
        "1",
        "level every 2 ms from the onset: (value − 32) / 4 dB above the noise, or 0 for no audio",
    ),
    "sensitivity": ("click", "dB", "hydrophone sensitivity re full scale per µPa, or NaN"),
    "clock_offset": ("click", "s", "offset that was added to the recorder's clock"),
    "track_offset": ("click", "s", "further clock offset that `label` applied to match the track"),
    "whale": ("click", "", "name of the whale, or empty"),
    "bout": ("click", "", "series of fixes that labels the click, if its whale is unknown"),
    "label_source": ("click", "", "origin of the labels: track, multilateration or multipath"),
    "hydrophone_depth": ("click", "m", "depth of the hydrophone that `label` was given"),
    "water_depth": ("click", "m", "water depth that `label` was given, or NaN"),
    "group": ("click", "", "group that is never split between training and test sets"),
    "searched_hydrophone": ("stretch", "", "hydrophone of each contiguous segment searched"),
    "searched_start": ("stretch", "", "start time of the segment"),
    "searched_end": ("stretch", "", "end time of the segment"),
    "faulty_file": ("fault", "", "file that could not be searched completely"),
    "fault_cause": ("fault", "", "cause of the fault"),
}
_FEATURE_VARIABLES = {
    "patches": ("patch sample", "1", "windows of clicks, with unit norm"),
    "click": ("patch", "1", "index of the patch's click"),
    "pca_mean": ("patch_sample", "1", "mean patch"),
    "pca_axes": ("component patch_sample", "1", "principal axes"),
    "atoms": ("atom component", "1", "dictionary"),
    "usage": ("atom", "1", "each atom's fraction of the summed squared coefficients"),
    "objective": ("step", "1", "mean Lasso objective of each minibatch"),
    "previous_atoms": ("atom component", "1", "dictionary of the previous step"),
    "pair_sums": ("atom other_atom", "1", "summed products of coefficients"),
    "patch_sums": ("atom component", "1", "summed products of coefficients and patches"),
    "renewed": ("renewal", "1", "indices of the atoms replaced in the last step"),
    "features": ("click feature", "1", "pooled codes, concatenated by region"),
    "cues": ("click cue", "1", "log energies by band and time, then peak levels by pulse"),
    "pooled": ("click mu span atom", "1", "codes pooled for each exponent and region"),
    "signature": ("click signature_part", "1", "digest and band levels that identify the click"),
    "spectrum": ("click bin", "1", "log spectrum of the most energetic pulse"),
}
_MODEL_VARIABLES = {
    "target": ("target", "", "estimated quantity"),
    "predictor": ("predictor", "", "the model, an ablation or a baseline"),
    "split": ("split", "", "division of the clicks into training and test sets"),
    "scored_hydrophone": ("scored_hydrophone", "", "each hydrophone, and last all of them"),
    "armse": ("target predictor split scored_hydrophone", "m or degree", "mean RMSE over folds"),
    "pooled_rmse": (
        "target predictor split scored_hydrophone",
        "m or degree",
        "RMSE over the test clicks of all folds",
    ),
    "fold": ("click", "1", "index of the grouped fold that tests the click, or −1"),
    "truth": ("click target", "m or degree", "labels"),
    "held_out": ("click target", "m or degree", "estimates from folds without the click's group"),
    "held_out_scale": ("click target", "m or degree", "error scale of the held-out estimates"),
    "interval": ("target multiple", "1", "factors on the error scale: low bound, high bound, bias"),
    "c": ("target", "1", "selected value of C"),
    "weights": ("target input part", "1", "regression weights; only circular targets use part 1"),
    "intercept": ("target part", "1", "regression intercept"),
    "link_span": ("target bound part", "1", "output range of the logistic link, or NaN"),
    "error_scale": ("target scale_term", "1", "intercept and slope of the error scale by estimate"),
    "label_span": ("target bound", "m or degree", "least and greatest training label"),
    "novelty_mean": ("shape", "1", "mean shape features of the training clicks"),
    "novelty_whitener": ("shape shape_axis", "1", "maps inliers to within distance 1 of the mean"),
}
_ESTIMATE_VARIABLES = {
    "flags": ("click", "", "reasons not to trust the estimates, joined by semicolons"),
    "basis": ("click", "", "strongest evidence for the position: multipath, echo or waveform"),
    "click_train": ("click", "1", "identifier of the click train"),
    "multipath_train": ("click", "1", "identifier of the train along which echoes were tracked"),
    "path": ("path", "", "reflections from whale to hydrophone: S (surface) and B (seabed)"),
    "predicted_delay": ("click path", "s", "delay of each echo at the estimated position, or NaN"),
}
_TARGET_DESCRIPTIONS = {
    "": "{description}",
    "_low": "{name}: lower bound of the 90% interval",
    "_high": "{name}: upper bound of the 90% interval",
    "_bias": "{name}: standard error that is common to a click train",
}
_TARGET_VARIABLES = {
    name + suffix: ("click", spec.unit, template.format(name=name, description=spec.description))
    for name, spec in TARGETS.items()
    for suffix, template in _TARGET_DESCRIPTIONS.items()
}
VARIABLES = {
    name: VariableSpec(*fields)
    for table in (
        _CLICK_VARIABLES,
        _FEATURE_VARIABLES,
        _MODEL_VARIABLES,
        _ESTIMATE_VARIABLES,
        _TARGET_VARIABLES,
    )
    for name, fields in table.items()
}
