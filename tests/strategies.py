"""Hypothesis strategies that several test modules use."""

from hypothesis import strategies as st

_INSERTIONS = st.one_of(
    st.binary(max_size=3),
    st.sampled_from([b"", b'"', b",", b";", b"\t", b"\n", b" ", b"-", b".", b":", b"1e999", b"0"]),
    st.integers(0, 10**25).map(lambda number: str(number).encode()),
)


@st.composite
def mutate_bytes(draw, contents):
    """Draw one of `contents`, with a few spans replaced."""
    content = draw(contents)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        stop = start + draw(st.integers(0, 8))
        content = content[:start] + draw(_INSERTIONS) + content[stop:]
    return content
