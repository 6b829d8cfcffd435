apiVersion: __NAME__.example.org/v1
kind: Greeting
metadata:
  name: hello
spec:
  who: world
