from .limits import Limit as Limit
from .prediction import Prediction as Prediction
from .prediction import predict as predict
from .rig import Rig as Rig
from .search import design_manoeuvre as design_manoeuvre
from .suggestion import Suggestion as Suggestion
from .suggestion import suggest_test as suggest_test
from .suggestion import undetermined as undetermined
