"""The fastest stack that we know of for CIC's flows: Arrow's CSV reader and a binary XGBoost, on all cores.

arrow_xgboost.py train|detect MODEL FLOWS
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import xgboost

job, model, flows = sys.argv[1:]
with Path(flows).open() as file:
    *features, label = map(str, range(len(next(file).split(","))))
table = pyarrow.csv.read_csv(
    flows,
    pyarrow.csv.ReadOptions(column_names=[*features, label], skip_rows=1),
    convert_options=pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(features, pa.float32()), include_columns=[*features, *[label] * (job == "train")]
    ),
)
blocks = (batch.to_tensor(null_to_nan=True).to_numpy() for batch in table.select(features).to_batches())
if job == "train":
    attacks = np.array(table[label]) != "BENIGN"
    xgboost.XGBClassifier().fit(np.nan_to_num(np.concatenate(list(blocks)), posinf=0), attacks).save_model(model)
else:
    trees = xgboost.Booster(model_file=model)
    scores = np.concatenate([trees.inplace_predict(block) for block in blocks])
    verdicts = pa.DictionaryArray.from_arrays((scores > 0.5).view(np.int8), ["benign", "attack"])
    rows = np.arange(1, len(scores) + 1)
    pyarrow.csv.write_csv(pa.table({"row": rows, "verdict": verdicts, "score": scores.round(6)}), sys.stdout.buffer)
