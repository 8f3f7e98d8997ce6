import os

from hypothesis import settings

# No test can reach a real provider or use a real key.
for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
    del os.environ[name]
os.environ.update(ANTHROPIC_API_KEY="dummy-key-for-the-tests", ANTHROPIC_BASE_URL="http://127.0.0.1:9")

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
