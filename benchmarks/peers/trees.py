"""Detection as a user of pandas would write it, with the k-NN paper's random forest or with XGBoost.

trees.py train MODEL FLOWS forest|xgboost
trees.py detect MODEL FLOWS
"""

import sys

import joblib
import numpy as np
import pandas as pd

job, model, flows, *kind = sys.argv[1:]
table = pd.read_csv(flows)
values = np.nan_to_num(table.iloc[:, :-1].to_numpy(np.float32), posinf=0, neginf=0)
if job == "train":
    labels, names = pd.factorize(table.iloc[:, -1], sort=True)
    if kind == ["forest"]:
        from sklearn.ensemble import RandomForestClassifier

        trees = RandomForestClassifier(100, max_depth=20, n_jobs=-1, random_state=0)
    else:
        from xgboost import XGBClassifier

        trees = XGBClassifier()
    joblib.dump((trees.fit(values, labels), np.array(names)), model)
else:
    trees, names = joblib.load(model)
    odds = trees.predict_proba(values)
    verdicts = {"row": table.index + 1, "verdict": names[odds.argmax(1)], "score": (1 - odds[:, 0]).round(6)}
    pd.DataFrame(verdicts).to_csv(sys.stdout, index=False)
