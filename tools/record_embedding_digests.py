"""Write which archive holds each published file of word vectors, and its SHA-1. Run it with MXNet 1.9.1."""

import json
from pathlib import Path

from mxnet.contrib.text import embedding

found = {}
for kind in embedding.GloVe, embedding.FastText:
    archives = {name: kind._get_download_file_name(name) for name in kind.pretrained_file_name_sha1}
    digests = kind.pretrained_archive_name_sha1
    found[kind.__name__.lower()] = {name: [archive, digests[archive]] for name, archive in archives.items()}
(Path(__file__).parents[1] / "autodiff/legacy/contrib/text/embeddings.json").write_text(json.dumps(found) + "\n")
