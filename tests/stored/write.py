"""Pickle some models with the tinyres in the current folder: python write.py RELEASE.pickle

Run it in a checkout of each release, with NumPy 2. test_pickles.py opens what it wrote.
"""

import importlib
import pickle
import sys

# What is built, and how many axes its input has.
BUILDS = {
    "nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.LayerNorm(4), nn.Dropout(), nn.Softmax(1))": 2,
    "nn.Sequential(nn.LeakyReLU(0.2), nn.BatchNorm1d(4), nn.Tanh(), nn.LogSoftmax(1))": 2,
    "nn.Sequential(nn.Conv2d(1, 2, 3), nn.GELU(), nn.MaxPool2d(2), nn.AvgPool2d(2, 1, 1))": 4,
    "nn.Sequential(nn.Conv2d(1, 2, 1), nn.GroupNorm(1, 2), nn.AdaptiveAvgPool2d(1))": 4,
    "nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 2)": 3,
    "nn.TransformerEncoderLayer(4, 2, 4, activation=F.relu)": 3,
    "nn.TransformerEncoderLayer(4, 2, 4, activation=F.mish, branch_scale=0.5)": 3,
    "nn.init.fixup_(models.MLP(4, 3, 6, 4, residual=True))": 2,
    "nn.init.rezero_(models.MLP(4, 3, 6, 4, residual=True))": 2,
    "nn.Residual(nn.Sequential(nn.ELU(0.5), nn.SiLU(), nn.Softplus(2)), scale=0.5)": 2,
    "models.CifarResNet(1, 4, 8, 2)": 4,
    "nn.Embedding(4, 2)": 1,
    "nn.Sequential(nn.CELU(2), nn.Hardtanh(-2, 0.5), nn.Mish(), nn.PReLU(), nn.GLU())": 2,
    "nn.Sequential(nn.Conv1d(3, 2, 2), nn.InstanceNorm1d(2), nn.MaxPool1d(2), nn.Dropout1d())": 3,
    "nn.Sequential(nn.ReflectionPad2d(1), nn.ConstantPad2d(1, 2.0), nn.PixelUnshuffle(2))": 4,
    "nn.Sequential(nn.ConvTranspose2d(1, 2, 2), nn.Upsample(3), nn.LocalResponseNorm(2))": 4,
    "nn.Sequential(nn.UpsamplingBilinear2d(4), nn.Unfold(2), nn.Unflatten(2, (3, 3)))": 4,
    "nn.Sequential(nn.RMSNorm(4), nn.DataParallel(nn.GRUCell(4, 3)), nn.RNNCell(3, 2))": 2,
    "nn.LSTM(4, 3, 2, bidirectional=True, proj_size=2)": 3,
    "nn.utils.weight_norm(nn.Linear(4, 2))": 2,
    "nn.utils.spectral_norm(nn.Linear(4, 2))": 2,
}
OF_LABELS = ["nn.CrossEntropyLoss()", "nn.NLLLoss(tinyres.rand(4), reduction='sum')"]
OF_PAIRS = [
    *("nn.MSELoss()", "nn.BCELoss()", "nn.BCEWithLogitsLoss(pos_weight=tinyres.rand(4))"),
    *("nn.SmoothL1Loss(beta=0.1)", "nn.KLDivLoss(reduction='sum')", "nn.CosineSimilarity()"),
    "nn.Transformer(4, 2, 1, 1, 4)",
]
# Each is two steps into its run. `o` is an RMSprop.
SCHEDULES = [
    "S.StepLR(o, 2)",
    "S.OneCycleLR(o, 0.1, 9)",
    "S.CyclicLR(o, 0.01, 0.1, 2)",
    "S.CosineAnnealingWarmRestarts(o, 3)",
    "S.SequentialLR(o, [S.LinearLR(o), S.CosineAnnealingLR(o, 5)], [3])",
    "S.ChainedScheduler([S.ConstantLR(o), S.ExponentialLR(o, 0.5)])",
]
# Other things, and a question whose answer must stay.
OTHERS = {
    "nn.ParameterList([x, x])": "it[1].tolist()",
    "nn.ParameterDict({'a': x})": "it['a'].tolist()",
    "nn.utils.rnn.pack_sequence([x, x[:1]])": "it.batch_sizes.tolist()",
    "tinyres.distributions.Normal(x, 2)": "it.log_prob(it.loc).tolist()",
    "tinyres.distributions.Categorical(x)": "it.entropy().tolist()",
    "D.DataLoader(D.ConcatDataset([x, x]), 2, sampler=D.SubsetRandomSampler([3]))": (
        "next(iter(it)).tolist()"
    ),
    "D.WeightedRandomSampler([0, 1], 2, generator=tinyres.Generator())": "list(it)",
    "S.ReduceLROnPlateau(tinyres.optim.Adagrad([x]), patience=0)": (
        "[it.step(1), it.step(1), it.get_last_lr()]"
    ),
    "[tinyres.mm, tinyres.tril, tinyres.einsum, nn.init.xavier_normal_]": (
        "[function.__name__ for function in it]"
    ),
}
PLACES = "autograd distributions nn.init nn.utils nn.utils.rnn optim optim.lr_scheduler utils.data"


def next_rates(schedule):
    return [schedule.step() or schedule.optimizer.param_groups[0]["lr"] for _ in range(5)]


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


if __name__ == "__main__":
    sys.path.insert(0, ".")
    import tinyres
    from tinyres import models, nn
    from tinyres.nn import functional as F

    tinyres.manual_seed(0)
    labels, x = tinyres.tensor([0, 3]), tinyres.rand(2, 4)
    inputs = {1: labels, 2: x, 3: tinyres.randn(2, 3, 4), 4: tinyres.randn(2, 1, 6, 6)}
    names = {"tinyres": tinyres, "nn": nn, "models": models, "F": F, "x": x}
    names |= {"S": tinyres.optim.lr_scheduler, "D": tinyres.utils.data}
    calls = [(eval(build, names).eval(), [inputs[ndim]]) for build, ndim in BUILDS.items()]
    calls += [(eval(build, names), [x, labels]) for build in OF_LABELS]
    calls += [(eval(build, names).eval(), [x, x * x]) for build in OF_PAIRS]
    with tinyres.no_grad():
        calls = [(model, args, model(*args)) for model, args in calls]
    schedules = [eval(build, names | {"o": tinyres.optim.RMSprop([x])}) for build in SCHEDULES]
    for schedule in schedules * 2:
        schedule.step()
    others = [(eval(build, names), question) for build, question in OTHERS.items()]
    places = {place: importlib.import_module(f"tinyres.{place}") for place in PLACES.split()}
    stored = {
        "calls": calls,
        "optimizer": tinyres.optim.Adam(calls[0][0].parameters()),
        "schedules": [(each, each.state_dict(), next_rates(copied(each))) for each in schedules],
        "others": [(it, question, eval(question, {"it": copied(it)})) for it, question in others],
        "classes": {n: getattr(nn, n) for n in nn.__all__ if n[0].isupper()},
        "functions": {n: getattr(F, n) for n in F.__all__},
        "elsewhere": [
            (place, name, found)
            for place, module in places.items()
            for name in module.__all__
            if getattr(found := getattr(module, name), "__qualname__", "") == name
            and name != "Variable"  # it is a way to write detach(), and no model holds it
        ],
    }
    with open(sys.argv[1], "wb") as file:
        pickle.dump(stored, file, protocol=4)
