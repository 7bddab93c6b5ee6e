"""Text features beside a numeric column, in a scikit-learn pipeline that is saved with joblib."""

from pathlib import Path

import joblib
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featopt

messages = pd.read_csv(Path(__file__).with_name("support_messages.csv"))
messages["characters"] = messages["text"].str.len()  # stands for any column of your own
train, test = train_test_split(messages, random_state=0, stratify=messages["label"])

discoverer = featopt.FeatureDiscoverer(
    "Will this message to a shop's support team be escalated to a manager?", effort="quick"
)
columns = ColumnTransformer([("text", discoverer, "text"), ("own", "passthrough", ["characters"])])
pipeline = make_pipeline(columns, StandardScaler(), LogisticRegression())
pipeline.fit(train, train["label"])

print(pd.Series(pipeline[-1].coef_[0], pipeline[:-1].get_feature_names_out()).round(2))
joblib.dump(pipeline, "pipeline.joblib")
print(f"Accuracy: {joblib.load('pipeline.joblib').score(test, test['label']):.2f}")
