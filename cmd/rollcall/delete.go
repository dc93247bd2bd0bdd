package main

type deleteCommand struct{}
