// There is no Go here. This file keeps the go command out of node_modules, and this folder out of the module's download.
module github.com/rollcall-tsdb/rollcall/web
