"""The stored steps from labelled clicks to a model. A step is reused while it is up to date."""

from dataclasses import dataclass

import xarray as xr

from distcachalot.caching.fingerprints import TrainingFingerprints
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.run_directory import RunDirectory
from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.core.click_format import ClickFormat
from distcachalot.execution.checkpoints import Checkpoints
from distcachalot.execution.click_chunks import write_lazy_dataset
from distcachalot.execution.concatenation import compute_clicks_digest
from distcachalot.execution.cross_validation import open_cross_validator
from distcachalot.execution.dictionary_learning import learn_from_patches
from distcachalot.execution.encoding import build_feature_arrays
from distcachalot.execution.final_fit import fit_final_model
from distcachalot.execution.memory import check_memory
from distcachalot.execution.patch_extraction import PatchExtractor
from distcachalot.execution.training_data import TrainingData
from distcachalot.model import build_encoder
from distcachalot.provenance import Provenance
from distcachalot.regression.validation_plan import CrossValidationPlan
from distcachalot.settings import PoolingSettings, TrainingSettings


def check_trainable(clicks: xr.Dataset, settings: TrainingSettings) -> None:
    """Raise `InputError` if the labels or the memory do not suffice."""
    labelled_count = len(CrossValidationPlan.from_clicks(clicks, settings).click_indices)
    check_memory(settings, labelled_count, ClickFormat.from_dataset(clicks))


@dataclass(frozen=True)
class TrainingRun:
    clicks: xr.Dataset  # from `combine_surveys`
    provenance: Provenance
    fingerprints: TrainingFingerprints
    directory: RunDirectory

    def update_model(self, overwrite: bool) -> xr.Dataset:
        """Compute the steps that are not up to date, and return the stored model.

        With `overwrite`, a missing or damaged step is restored even if the model is up to date.
        """
        get_output, fingerprints = self.directory.get_store_output, self.fingerprints
        model = get_output(schema.MODEL, fingerprints.model)
        if not overwrite and check_overwrite(model, overwrite):
            return model.open_dataset()
        patches = get_output(schema.PATCHES, fingerprints.patches)
        dictionary = get_output(schema.DICTIONARY, fingerprints.dictionary)
        features = get_output(schema.FEATURES, fingerprints.features)
        outdated_outputs = [
            output
            for output in (model, patches, dictionary, features)
            if not check_overwrite(output, overwrite)
        ]
        if patches in outdated_outputs and (overwrite or dictionary in outdated_outputs):
            self.write_patches(patches)
        if dictionary in outdated_outputs:
            self.write_dictionary(dictionary, patches.open_dataset())
        if features in outdated_outputs:
            self._write_features(features, dictionary.open_dataset())
        if model in outdated_outputs:
            model.write_dataset(self._fit_model(dictionary.open_dataset(), features.open_dataset()))
        return model.open_dataset()

    def write_patches(self, output: StoreOutput) -> None:
        PatchExtractor(self.clicks, self.provenance).write_patches(output)

    def write_dictionary(self, output: StoreOutput, patches: xr.Dataset) -> None:
        checkpoints = Checkpoints(self.directory.checkpoint_paths, self.fingerprints.dictionary)
        output.write_dataset(learn_from_patches(patches, self.provenance, checkpoints))
        checkpoints.remove_stores()

    def _write_features(self, output: StoreOutput, dictionary: xr.Dataset) -> None:
        """The labels are not stored with the features, so relabelling needs no encoding."""
        features = schema.FEATURES.build_dataset(
            self.provenance.to_attrs(PoolingSettings),
            **build_feature_arrays(self.clicks, build_encoder(dictionary, self.provenance)),
            hydrophone=self.clicks.hydrophone.values,
        )
        write_lazy_dataset(features, output, "Encoding clicks")

    def _fit_model(self, dictionary: xr.Dataset, features: xr.Dataset) -> xr.Dataset:
        """Return the model, with the scores and the diagnostics of dictionary learning."""
        data = TrainingData.from_features(features, self.clicks, self.provenance)
        with (
            self.directory.create_work_directory() as work_directory,
            open_cross_validator(data, work_directory, has_comparisons=True) as validator,
        ):
            validation = validator.score_model()
            model = fit_final_model(data, validation, build_encoder(dictionary, self.provenance))
            validator.score_comparisons()
        model_dataset = model.to_dataset()
        dataset = validator.build_dataset(validation).assign(dictionary.data_vars)
        attrs = dictionary.attrs | model_dataset.attrs
        attrs["n_clicks"] = self.clicks.sizes["click"]
        attrs["clicks_digest"] = compute_clicks_digest(self.clicks)
        return dataset.assign(model_dataset.data_vars).assign_attrs(attrs)
