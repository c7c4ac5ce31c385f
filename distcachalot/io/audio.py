"""Recordings as spans of time, and contiguous recordings read as one segment."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from upath import UPath

from distcachalot.io.audio_headers import AudioHeader, read_metadata
from distcachalot.io.audio_samples import ReadRequest, read_frames


class Recording(NamedTuple):
    """One channel of consecutive frames of one file. By default, they are all of its frames."""

    path: UPath
    hydrophone: str
    channel: int  # 1-based
    start: int  # the time of `first_frame`, in ns since the Unix epoch
    header: AudioHeader
    first_frame: int = 0  # index in the file
    stop_frame: int | None = None
    trimmed_frame_count: int = 0  # before `first_frame`; the previous recording covers their time
    time_correction: int = 0  # ns that `start` is later than the file's name or table states
    previous_end: int | None = None  # `end` of the recording that this continues without a gap

    @property
    def frame_count(self) -> int:
        return (self.stop_frame or self.header.frame_count) - self.first_frame

    @property
    def end(self) -> int:
        """The end time, in ns since the Unix epoch."""
        return self.start + self.frame_count * 10**9 // self.header.sample_rate


@dataclass(frozen=True)
class ContiguousSegment:
    """Recordings of one hydrophone with no gaps. Sample indices count from the segment's start."""

    recordings: tuple[Recording, ...]
    first_samples: tuple[int, ...]  # the index of the first sample of each recording

    @property
    def sample_rate(self) -> int:
        """The sample rate in Hz."""
        return self.recordings[0].header.sample_rate

    @property
    def stop_sample(self) -> int:
        """The index after the last sample."""
        return self.first_samples[-1] + self.recordings[-1].frame_count

    def select_span(self, start: int, stop: int) -> "ContiguousSegment":
        """Select the recordings that overlap samples [start, stop), and keep their sample indices.

        This avoids serializing thousands of paths with each task.
        """
        start_index = max(bisect_right(self.first_samples, start) - 1, 0)
        selection = slice(start_index, bisect_right(self.first_samples, stop - 1))
        return ContiguousSegment(self.recordings[selection], self.first_samples[selection])

    def read_samples(self, start: int, length: int) -> np.ndarray:
        """Read `length` samples from index `start`. Samples outside the segment are NaN."""
        return self.read_windows([start], length)[0]

    def read_windows(self, starts: Sequence[int], length: int) -> np.ndarray:
        """Read `length` samples from each index in `starts`.

        Returns
        -------
        numpy.ndarray
            float32, with shape (len(starts), length). Samples outside the segment are NaN.

        Raises
        ------
        AudioReadError
            If the content of a file is truncated, corrupt or not finite.
        OSError
            If an I/O error persists, or a file was removed or modified after its header was read.
        """
        windows = np.full((len(starts), length), np.nan, np.float32)
        for recording, file_start in zip(self.recordings, self.first_samples, strict=True):
            file_stop = file_start + recording.frame_count
            requests = []
            for window, start in zip(windows, starts, strict=True):
                if file_start - length < start < file_stop:
                    overlap = window[max(file_start - start, 0) : file_stop - start]
                    first_frame = recording.first_frame + max(start - file_start, 0)
                    requests.append(ReadRequest(first_frame, recording.channel - 1, overlap))
            if requests:
                read_frames(recording.path, recording.header, requests)
        return windows


def read_header(path: UPath) -> AudioHeader:
    """Read the header of the audio file at `path`. It raises the errors of `read_metadata`."""
    return read_metadata(path).header
