import torch

from transgnn.kernels.dropout import dropout


def test_drops_its_share_independently_and_keeps_the_mean(device):
    x = torch.ones(1000, 256, device=device, requires_grad=True)
    one, other = dropout(x, 0.3), dropout(x, 0.3)
    torch.testing.assert_close(one.unique().cpu(), torch.tensor([0, 1 / 0.7]))
    assert abs(one.mean().item() - 1) < 0.01
    for a, b in ((one, other), (one[1:], one[:-1]), (one[:, 1:], one[:, :-1])):
        assert abs(((a == 0) & (b == 0)).float().mean() - 0.09) < 0.005
    torch.testing.assert_close(torch.autograd.grad(one.sum(), x)[0], one)
