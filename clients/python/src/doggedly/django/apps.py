"""The app has nothing but the command `doggedly_worker`."""

from django.apps import AppConfig


class DoggedlyConfig(AppConfig):
    name = "doggedly.django"
    label = "doggedly"
