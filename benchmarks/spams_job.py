"""The paper's pipeline from clicks to features, with only NumPy and SPAMS.

Usage: python spams_job.py CLICKS.npy OUTPUT.npz
"""

import sys

import numpy as np
import spams

_PATCH_SAMPLE_COUNT = 128
_PATCH_STRIDE_SAMPLES = 2
_TRAINING_PATCH_COUNT = 400_000
_ATOM_COUNT = 2048
_PASS_COUNT = 15
_LEARNING_BATCH_SIZE = 512
_CLICK_BATCH_SIZE = 100  # every call of spams.lasso recomputes the Gram matrix
_REGION_SAMPLE_COUNT = 666  # one third of a click
_LASSO_OPTIONS = {"lambda1": 0.2, "mode": 2, "numThreads": 2}


def sample_patches(windows: np.ndarray) -> np.ndarray:
    """Sample normalized patches from `windows`, which has shape (click, patch, sample)."""
    click_count, patches_per_click, _ = windows.shape
    rng = np.random.default_rng(0)
    indices = rng.choice(click_count * patches_per_click, _TRAINING_PATCH_COUNT, replace=False)
    click_indices, patch_indices = np.divmod(indices, patches_per_click)
    patches = windows[click_indices, patch_indices]
    patches /= np.linalg.norm(patches, axis=1, keepdims=True)
    return patches


def encode_clicks(
    windows: np.ndarray, pca_mean: np.ndarray, pca_axes: np.ndarray, dictionary: np.ndarray
) -> list[np.ndarray]:
    """Return the ℓ3-pooled codes of each click and of its thirds, with shape (atom, region)."""
    patches_per_click = windows.shape[1]
    patch_centers = _PATCH_STRIDE_SAMPLES * np.arange(patches_per_click) + _PATCH_SAMPLE_COUNT // 2
    third_masks = [patch_centers // _REGION_SAMPLE_COUNT == index for index in range(3)]
    region_masks = np.column_stack([np.ones(patches_per_click), *third_masks]).astype(np.float32)
    features = []
    for click_index in range(0, len(windows), _CLICK_BATCH_SIZE):
        patches = windows[click_index : click_index + _CLICK_BATCH_SIZE].reshape(
            -1, _PATCH_SAMPLE_COUNT
        )
        patches = (patches / np.linalg.norm(patches, axis=1, keepdims=True) - pca_mean) @ pca_axes
        cubed_codes = abs(spams.lasso(patches.T, D=dictionary, **_LASSO_OPTIONS)).power(3)
        for start in range(0, len(patches), patches_per_click):
            click_codes = cubed_codes[:, start : start + patches_per_click]
            features.append(np.cbrt(click_codes @ region_masks))
    return features


def run_pipeline(waveforms_path: str, output_path: str) -> None:
    waveforms = np.load(waveforms_path)
    windows = np.lib.stride_tricks.sliding_window_view(waveforms, _PATCH_SAMPLE_COUNT, axis=1)
    windows = windows[:, ::_PATCH_STRIDE_SAMPLES]
    patches = sample_patches(windows)
    pca_mean = patches.mean(axis=0)
    pca_axes = np.linalg.eigh(np.cov(patches, rowvar=False)).eigenvectors.astype(np.float32)
    dictionary = spams.trainDL(
        ((patches - pca_mean) @ pca_axes).T,
        K=_ATOM_COUNT,
        batchsize=_LEARNING_BATCH_SIZE,
        iter=_PASS_COUNT * _TRAINING_PATCH_COUNT // _LEARNING_BATCH_SIZE,
        verbose=False,
        **_LASSO_OPTIONS,
    )
    features = encode_clicks(windows, pca_mean, pca_axes, dictionary)
    np.savez(output_path, features=features, atoms=dictionary.T @ pca_axes.T, mean=pca_mean)


if __name__ == "__main__":
    run_pipeline(sys.argv[1], sys.argv[2])
