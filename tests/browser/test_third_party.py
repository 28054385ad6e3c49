"""The tools on an application that was not written for them: Django's admin site, judged by its own database."""

import contextlib
import re
import sqlite3

import pytest
from support.browsing import ref
from support.leaks import cells, forms, holding
from support.waiting import until

from interlock import Secret

PASSWORD = "made-up Adm1n&word"
WANTED = "Authentication and Authorization | user | Can {} user"
PROJECT = """
    import os
    from wsgiref.simple_server import make_server

    import django
    from django.conf import settings

    parts = "admin auth contenttypes sessions messages staticfiles".split()
    processors = ["template.context_processors.request"]
    processors += [f"contrib.{each}.context_processors.{each}" for each in ("auth", "messages")]
    settings.configure(
        DEBUG=True,
        SECRET_KEY="made-up",
        ROOT_URLCONF=__name__,
        STATIC_URL="/static/",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "django.db"}},
        INSTALLED_APPS=[f"django.contrib.{each}" for each in parts],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": [f"django.{each}" for each in processors]},
            }
        ],
    )
    django.setup()

    from django.contrib import admin
    from django.contrib.auth.models import Group, User
    from django.contrib.staticfiles.handlers import StaticFilesHandler
    from django.core.management import call_command
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
    from django.core.wsgi import get_wsgi_application
    from django.urls import path

    urlpatterns = [path("admin/", admin.site.urls)]
    call_command("migrate", verbosity=0)
    User.objects.create_superuser("ada", password=os.environ["ADMIN_PASSWORD"])
    Group.objects.create(name="Obsolete")
    application = StaticFilesHandler(get_wsgi_application())
    server = make_server("127.0.0.1", 0, application, ThreadedWSGIServer, WSGIRequestHandler)
    print(f"Serving http://127.0.0.1:{server.server_port} now", flush=True)
    server.serve_forever()
"""


@pytest.fixture
def django(processes):
    process = processes.start(processes.write("project.py", PROJECT), ADMIN_PASSWORD=PASSWORD)

    def announced():
        assert process.poll() is None, process.log.read_text()
        return re.search(r"Serving (\S+) now", process.log.read_text())

    return until(announced)[1]


def rows(query):
    with contextlib.closing(sqlite3.connect("django.db")) as database:
        return database.execute(query).fetchall()


def like(page, pattern, role):
    """Django's wording differs a little between its versions."""
    found = [each.ref for each in page.elements if each.role == role and re.search(pattern, each.name, re.I)]
    assert found, f"No {role} is named like {pattern!r}:\n{page.text}"
    return found[0]


def test_an_agent_signs_in_to_djangos_admin_and_adds_changes_and_deletes(django, start, monkeypatch):
    monkeypatch.setenv("ADMIN_PASSWORD", PASSWORD)
    agent = start()
    page = agent.visit(f"{django}/admin/")
    agent.type(like(page, "^Username", "textbox"), "ada")
    agent.type(like(page, "^Password", "textbox"), secret=Secret("ADMIN_PASSWORD"), submit=True)
    assert rows("select username from auth_user where last_login is not null") == [("ada",)]

    agent.click(like(agent.snapshot(), "^Groups$", "link"))
    agent.click(like(agent.snapshot(), "^Add group", "link"))
    page = agent.snapshot()
    agent.type(like(page, "^Name", "textbox"), "Éditeurs 编辑")
    # Django's own script has replaced the field with two lists, and buttons that move options between them.
    agent.select(like(page, "^Available permissions", "listbox"), [WANTED.format(each) for each in ("add", "view")])
    agent.click(like(agent.snapshot(), "^Choose selected", "button"))
    agent.click(like(agent.snapshot(), "^Save$", "button"))
    granted = """select auth_group.name, codename from auth_group_permissions
        join auth_group on auth_group.id = group_id join auth_permission on auth_permission.id = permission_id"""
    assert sorted(rows(granted)) == [("Éditeurs 编辑", "add_user"), ("Éditeurs 编辑", "view_user")]

    page = agent.snapshot()
    assert "was added successfully" in page.text
    agent.click(like(page, "Obsolete", "checkbox"))
    agent.select(like(page, "^Action", "combobox"), "Delete selected groups")
    agent.click(like(page, "^(Go|Run)$", "button"))
    assert len(rows("select name from auth_group")) == 2
    agent.click(like(agent.snapshot(), "^Yes, I", "button"))
    assert rows("select name from auth_group") == [("Éditeurs 编辑",)]

    agent.click(like(agent.snapshot(), "^Users$", "link"))
    agent.click(ref(agent.snapshot(), "ada", "link"))
    agent.type(like(agent.snapshot(), "^Email", "textbox"), "ada@example.com", submit=True)
    assert rows("select email from auth_user") == [("ada@example.com",)]
    assert rows("select action_flag from django_admin_log order by id") == [(1,), (3,), (2,)]

    [(session,)] = rows("select session_key from django_session")
    assert holding(forms(PASSWORD) | forms(session), cells()) == []
