import pytest
import scale
import torch


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_twice(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    result, branch = scale.twice(torch.tensor([1.0, 2.0], device=device))
    assert (result.tolist(), branch) == ([2.0, 4.0], device)
