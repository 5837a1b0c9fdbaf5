"""Transformers for text, with the weights and tokenizers of Hugging Face checkpoints."""

from autodiff.gluon.model_zoo.text.bert import BERT
from autodiff.gluon.model_zoo.text.decoder import Decoder
from autodiff.gluon.model_zoo.text.gpt2 import GPT2
from autodiff.gluon.model_zoo.text.llama import Llama
from autodiff.gluon.model_zoo.text.pretrained import from_pretrained
from autodiff.gluon.model_zoo.text.tokenizer import Tokenizer

__all__ = ["BERT", "GPT2", "Decoder", "Llama", "Tokenizer", "from_pretrained"]
