"""Training settings, with one class per stage.

Each class extends that of the previous stage, so its fields are exactly those that the stage's
result depends on. Fingerprints are computed from these classes.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from distcachalot.core.targets import LABEL_TARGETS
from distcachalot.settings.base import PositiveCount, PositiveFloat, Seed, Settings
from distcachalot.settings.pyramid import parse_pyramid

if TYPE_CHECKING:
    TargetName = str
else:
    TargetName = Literal[LABEL_TARGETS]


ECHO_CUES = ("echo", "seabed")


class PatchSettings(Settings):
    """Settings that the sampled patches depend on."""

    model_config = ConfigDict(defer_build=True)  # `--help` needs no validator for a partial group

    patch_length: Annotated[int, Field(ge=1, le=4096)] = 32
    """Number of samples in a patch (p)."""
    patches_per_click: PositiveCount = 2000
    """Requested number of patches per click (L), which sets their stride."""
    prefilter: Literal["whiten", "none"] = "whiten"
    """Filter that is applied before patches are cut. whiten flattens the spectrum of the noise,
    if the clicks have at least 1024 samples."""
    patch_weights: Literal["amplitude", "equal"] = "amplitude"
    """Weight of a patch within its click, in sampling and in pooling. Clicks of under 1024
    samples hold little noise, and always have equal weights."""
    patches: PositiveCount = 400_000
    """Maximum number of patches sampled for dictionary learning (M)."""
    seed: Seed = 0
    """Seed of patch sampling, dictionary learning and the random split."""


class DictionarySettings(PatchSettings):
    """Settings that the PCA and the dictionary depend on."""

    components: PositiveCount | None = None
    """Number of principal components kept (p'). By default all."""
    whiten: bool = False
    """Scale the principal components to equal variance."""
    atoms: Annotated[int, Field(ge=1, le=16384)] = 96
    """Number of atoms in the dictionary (k)."""
    penalty: PositiveFloat = 0.1
    """ℓ1 penalty of the Lasso (λ). A larger value gives sparser codes."""
    passes: PositiveCount = 6
    """Number of passes over the sampled patches."""
    batch_size: PositiveCount | None = None
    """Number of patches in a minibatch. By default it follows from patches, atoms and passes."""
    learner: Literal["online", "batch"] = "online"
    """Update the dictionary after each minibatch, or in closed form after each pass."""

    @model_validator(mode="after")
    def _check_components(self) -> Self:
        if self.components and self.components > self.patch_length:
            raise ValueError(
                f"`components` ({self.components}) must not exceed `patch_length` "
                f"({self.patch_length})."
            )
        return self


class CodingSettings(DictionarySettings):
    """Settings that the sparse codes depend on."""

    coder: Literal["lasso", "lars", "least_squares", "ridge", "constrained"] = "lasso"
    """Algorithm that codes the patches. lars solves the same problem as lasso, far more slowly."""
    ridge_penalty: PositiveFloat = 0.2
    """ℓ2 penalty of the ridge coder (β)."""
    l1_bound: PositiveFloat = 1.0
    """Bound of the constrained coder on the ℓ1 norm of a code (t)."""


class PoolingSettings(CodingSettings):
    """Settings that the pooled features depend on."""

    mu: Annotated[float, Field(ge=0.25)] = 2.0
    """Pooling exponent (μ), from 0.25: 1 gives the sum, and inf the maximum."""
    pyramid: str = "pulses"
    """Pooling regions: pulses follow the pulses from the onset, or are those of lambda2 if the
    onset is unknown. lambda1 is the whole click, and lambda2 adds its thirds. Rows of
    width,step,weight define others, as in "1,1,1;1/2,1/4,1"."""

    @field_validator("pyramid")
    @classmethod
    def _check_pyramid(cls, pyramid: str) -> str:
        parse_pyramid(pyramid)
        return pyramid


class TrainingSettings(PoolingSettings):
    """Settings of all training stages, from patch sampling to regression."""

    model_config = ConfigDict(defer_build=False)  # so that its signature lists the fields

    cues: tuple[Literal["shape", "echo", "seabed"], ...] = ("shape", "echo", "seabed")
    """Evidence in addition to the codes. shape adds band energies to the regression. With a
    hydrophone table, echo lets the surface echo count, and seabed the echoes by the seabed."""
    regressor: Literal["ridge", "logistic"] = "ridge"
    """Regression from the pooled codes to the targets."""
    c_grid: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (
        0.01,
        0.1,
        1.0,
        10.0,
        100.0,
        1000.0,
    )
    """Candidate values of C, the inverse of the regularization strength."""
    targets: tuple[TargetName, ...] = ()
    """Quantities to estimate. By default range, horizontal_range, azimuth and off_axis, with
    bearing if there is no azimuth. Azimuth runs from 0° (head-on) to 180° (tail-on) in the
    horizontal plane, off_axis is that angle in three dimensions, and bearing is the direction to
    the whale."""


PAPER_PATCH_SETTINGS: dict[str, Any] = {
    "patch_length": 128,
    "patches_per_click": 1000,
    "prefilter": "none",
    "patch_weights": "equal",
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        **PAPER_PATCH_SETTINGS,
        "penalty": 0.2,
        "patches": 400_000,
        "passes": 15,
        "atoms": 2048,
        "mu": 3.0,
        "pyramid": "lambda2",
        "cues": (),
        "regressor": "logistic",
    },
}
"""Keywords for `TrainingSettings` by name of preset: "default" and "paper"."""
