import pytest
from saxpy import count_gpus, saxpy

needs_gpu = pytest.mark.skipif(count_gpus() == 0, reason="needs a GPU")


def test_empty_vectors_give_an_empty_result():
    assert saxpy(2, [], []) == []


def test_vectors_must_have_the_same_length():
    with pytest.raises(ValueError, match="same length"):
        saxpy(2, [1, 2], [1])


@needs_gpu
@pytest.mark.parametrize("length", [1, 257, 100_000])
def test_computes_every_element(length):
    assert saxpy(2, range(length), [1] * length) == [2 * x + 1 for x in range(length)]
