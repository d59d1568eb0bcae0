import os
from urllib.parse import urlsplit

url = urlsplit(os.environ["DATABASE_URL"])
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends." + url.scheme,
        "NAME": url.path[1:],
        "USER": url.username,
        "HOST": url.hostname,
        "PORT": url.port,
    }
}
INSTALLED_APPS = ["shop", "doggedly.django"]
TASKS = {"default": {"BACKEND": "doggedly.django.Backend", "QUEUES": ["default", "mail"]}}
SECRET_KEY = "made up"
