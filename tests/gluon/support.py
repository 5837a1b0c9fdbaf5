from autodiff.gluon import nn


def ready(block, **options):
    block.initialize(**options)
    return block


def sequence(*blocks, **options):
    net = nn.HybridSequential(**options)
    net.add(*blocks)
    return net


def compiled(block):
    block.hybridize(strict=True)
    return block
