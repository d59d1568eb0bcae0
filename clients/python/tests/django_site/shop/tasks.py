import django

from .models import Order

if django.VERSION >= (6,):
    from django.tasks import task
else:
    from django_tasks import task


@task(queue_name="mail", priority=5)
def confirm(order_id):
    return f"confirmed {Order.objects.get(id=order_id).item}"


@task
async def count():
    return await Order.objects.acount()


@task(takes_context=True)
def flaky(context, failures):
    if context.attempt <= failures:
        raise KeyError("not yet")
    return context.task_result.id
