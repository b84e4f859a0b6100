"""A Hugging Face vision-language model that picks a move by answering a question about its picture."""

import numpy as np
from PIL import Image

from agents.vla.hub import Loaded
from agents.vla.interface import ROWS, Decision, ModelSettings, Percept, one_by_one
from arena.utils.errors import DohyoError

_PROMPT = 'A robot is told: "{instruction}" Where in the picture is the thing that it must go to?'


class Chooser:
    """Picks the answer whose first token the model finds most likely. It generates no text."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._loaded = Loaded(name, settings)
        choices = {word: move for word, move in settings.choices.items() if move}
        self._prompt = f"{settings.prompt or _PROMPT} Answer with one word: {', '.join(choices)}."
        self._rows = np.array([ROWS.index(move) for move in choices.values()])
        processor = self._loaded.processor
        if not getattr(processor, "chat_template", None):
            raise DohyoError(
                f"{name} has no chat template for pictures. Name a vision-language model that is tuned to chat."
            )
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False  # Splitting would turn one small picture into 17.
        # Templates differ in whether an answer begins with a space.
        spellings = [
            [processor.tokenizer.encode(lead + word, add_special_tokens=False)[0] for word in choices]
            for lead in ("", " ")
        ]
        self._tokens = [tokens for tokens in spellings if len(set(tokens)) == len(tokens)]
        if not self._tokens:
            raise DohyoError(
                f"In the tokens of {name}, two of model.choices begin alike: {', '.join(choices)}. Reword one."
            )

    def act(self, percept: Percept) -> Decision:
        return one_by_one(self._choose, percept)

    def _choose(self, image: np.ndarray, instruction: str) -> Decision:
        content = [{"type": "image"}, {"type": "text", "text": self._prompt.replace("{instruction}", instruction)}]
        text = self._loaded.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        with self._loaded.tapping() as activations:
            inputs = self._loaded.prepare(text=text, images=[Image.fromarray(image)], return_tensors="pt")
            logits = self._loaded.model(**inputs).logits[0, -1].float().cpu().numpy()
        return Decision(self._rows[np.logaddexp.reduce(logits[self._tokens], axis=0).argmax()], activations)
