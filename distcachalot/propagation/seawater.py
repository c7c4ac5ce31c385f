"""Physical properties of seawater."""

import numpy as np

DEFAULT_LATITUDE_DEGREES = 45.0  # any other latitude changes depth by under 0.3%


def compute_absorption(
    frequencies: np.ndarray, depth: float = 1000, temperature: float = 6
) -> np.ndarray:
    """Compute the loss in dB per metre at `frequencies` in Hz, for salinity 35 and pH 8.

    `depth` is in metres and `temperature` in °C. The formula is that of Ainslie and McColm (1998),
    which is within 10% from 100 Hz to 1 MHz, at −6 to 35 °C and down to 7 km.
    """
    squared_khz = (frequencies / 1000) ** 2
    depth_km = depth / 1000
    boron_khz = 0.78 * np.exp(temperature / 26)
    magnesium_khz = 42 * np.exp(temperature / 17)
    boron_loss = 0.106 * boron_khz * squared_khz / (squared_khz + boron_khz**2)
    magnesium_relaxation = magnesium_khz * squared_khz / (squared_khz + magnesium_khz**2)
    magnesium_loss = 0.52 * (1 + temperature / 43) * magnesium_relaxation * np.exp(-depth_km / 6)
    viscous_loss = 0.00049 * squared_khz * np.exp(-(temperature / 27 + depth_km / 17))
    return (boron_loss + magnesium_loss + viscous_loss) / 1000


def compute_sound_speed(
    depths: np.ndarray, temperatures: np.ndarray, salinities: np.ndarray, latitude: float
) -> np.ndarray:
    """Compute the sound speed in m/s by TEOS-10.

    `depths` are in metres, `temperatures` in situ in °C, and `salinities` on the practical scale.
    """
    import gsw

    pressures = gsw.p_from_z(-depths, latitude)
    return gsw.sound_speed_t_exact(gsw.SR_from_SP(salinities), temperatures, pressures)


def convert_pressure_to_depth(pressures: np.ndarray, latitude: float) -> np.ndarray:
    """Convert sea pressure in dbar to depth in metres, by TEOS-10."""
    import gsw

    return -gsw.z_from_p(pressures, latitude)
