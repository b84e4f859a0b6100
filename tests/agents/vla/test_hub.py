"""Hugging Face's models, at toy sizes and from folders. These need the `vlm` extra."""

import json

import numpy as np
import pytest

from agents.vla import VLAS, ModelSettings, Percept
from agents.vla.interface import ROWS
from arena import DohyoError

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
PERCEPT = Percept(np.random.default_rng(0).integers(0, 255, (2, 48, 80, 3), np.uint8), ["Go to Blue.", "Run!"], {})
ARM = """
import numpy as np, torch, transformers

class ArmConfig(transformers.PretrainedConfig):
    model_type = "arm"

class ArmProcessor:
    register_for_auto_class = classmethod(lambda cls, *_: None)
    from_pretrained = classmethod(lambda cls, *_, **__: cls())

    def __call__(self, text, images):
        told = torch.tensor([[float(text == "In: What action should the robot take to go to blue?\\nOut:")]])
        return transformers.BatchFeature({"told": told, "pixel_values": torch.tensor(np.array(images) / 255)})

class Arm(transformers.PreTrainedModel):
    config_class = ArmConfig

    def __init__(self, config):
        super().__init__(config)
        self.language_model = torch.nn.ModuleDict({"layers": torch.nn.ModuleList([torch.nn.Linear(3, 4)])})
        self.post_init()

    def predict_action(self, told, pixel_values, unnorm_key, do_sample):
        self.language_model.layers[0](pixel_values)
        return np.array([0.01, 0, 0, 0, 0, -0.05, 1]) * told.item() * (unnorm_key == "bridge_orig")
"""


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """SmolVLM's processor, which is downloaded, with a small network of random weights."""
    folder, name = tmp_path_factory.mktemp("chat"), "HuggingFaceTB/SmolVLM-256M-Instruct"
    config, small = transformers.AutoConfig.from_pretrained(name), {"hidden_size": 64, "intermediate_size": 64}
    config.vision_config.update(small | {"num_hidden_layers": 1, "num_attention_heads": 1})
    config.text_config.update(small | {"num_hidden_layers": 3, "num_attention_heads": 1, "num_key_value_heads": 1})
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    transformers.AutoProcessor.from_pretrained(name).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def arm(tmp_path, monkeypatch):
    """A model with code of its own, which is called as OpenVLA is."""
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "arm_code.py").write_text(ARM)
    code = __import__("arm_code")
    classes = {"AutoConfig": "ArmConfig", "AutoProcessor": "ArmProcessor", "AutoModelForVision2Seq": "Arm"}
    code.Arm(code.ArmConfig()).save_pretrained(tmp_path)
    config = {"model_type": "arm", "auto_map": {kind: f"arm_code.{name}" for kind, name in classes.items()}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    return str(tmp_path)


@pytest.mark.parametrize("options", [{"precision": "bfloat16"}, {"quantisation": "nf4"}, {"quantisation": "int8"}])
def test_a_chat_model_picks_a_move_and_shows_its_layers(chat, options):
    def decide(**options):
        return VLAS["hf"](chat, ModelSettings.parse({"layers": (0, -1, "model.connector")} | options)).act(PERCEPT)

    exact, rough = decide(), decide(**options)
    assert {ROWS[row] for row in exact.action} <= set(ModelSettings().choices.values())
    assert sorted(exact.activations) == ["layer_0", "layer_2", "model.connector"]
    ours, theirs = (each.activations["layer_2"] for each in (exact, rough))
    assert (ours.shape, ours.dtype, (ours != theirs).any()) == ((2, 64), theirs.dtype, True)
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.8


def test_a_layer_that_is_never_called_is_named(chat):
    with pytest.raises(DohyoError, match="never calls"):
        VLAS["hf"](chat, ModelSettings(layers="model.text_model.layers")).act(PERCEPT)


def test_an_arm_s_action_is_mapped_to_the_nearest_move_if_its_code_is_trusted(arm):
    with pytest.raises(DohyoError, match="trust_remote_code"):
        VLAS["openvla"](arm, ModelSettings())
    action, activations = VLAS["openvla"](arm, ModelSettings(trust_remote_code=True)).act(PERCEPT)
    assert ([ROWS[row] for row in action], activations["layer_0"].shape) == (["walk turn_right", "stand"], (2, 4))
    mirrored = ModelSettings.parse({"trust_remote_code": True, "action_map": {"turn": (5, -30)}})
    assert ROWS[VLAS["openvla"](arm, mirrored).act(PERCEPT).action[0]] == "walk turn_left"


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        ("hf", {"layers": 3}, "has 3 layers"),
        ("hf", {"device": "abacus"}, "no device"),
        ("openvla", {}, "predict_action"),
    ],
)
def test_mistakes_are_named(chat, kind, settings, words):
    with pytest.raises(DohyoError, match=words):
        VLAS[kind](chat, ModelSettings.parse(settings))
