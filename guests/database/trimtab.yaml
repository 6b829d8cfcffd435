name: database
language: python
script: app.py
