"""Small text files of every kind that relaxmpi reads, written as their usual programs write them."""

GRAPHML = "http://graphml.graphdrawing.org/xmlns"
MARKUP = {
    "networkx.graphml": f"""<?xml version='1.0' encoding='utf-8'?>
<graphml xmlns="{GRAPHML}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="a
 b"><key id="w" for="edge" attr.name="weight" attr.type="double"><default>4</default></key>
<key id="i" for="edge" attr.name="weight" attr.type="long"/><key id="b" for="node" attr.name="on" attr.type="boolean"/>
<key id="s" for="node" attr.name="name" attr.type="string"/><!-- a <node id="c"/> remark -->
<graph edgedefault="directed"><node id="a"><data key="s">R&amp;D &#233;&#x4e2d;</data><data key="b">True</data></node>
<node id='b c'><data key="s">x<![CDATA[<&]]>y<!--z--><?p i?></data></node><node id="7"><data key="s"/></node>
<edge source="7" target="a"/><edge source="a" target="b c"><data key="w"> 2.5e-1 </data></edge>
<edge source="a" target="7" directed="true"><data key="i">-3</data></edge></graph></graphml>
""",
    "prefixed.graphml": f"""<g:graphml xmlns:g="{GRAPHML}"><g:graph><g:edge source="3" target="1"/><g:node id="1"/>
<node id="9"/><node xmlns="{GRAPHML}" id="2"/><g:node xmlns:g="x" id="8"/><g:edge source="2" target="1"/>
</g:graph></g:graphml>""",
    "graph-tool.xml": """<!DOCTYPE graphml [<!ENTITY n "n0">]><graphml>
<key id="key0" for="edge" attr.name="value" attr.type="float" /><graph id="G" parse.order="nodesfirst">
<node id="&n;"></node><node id="n1"></node><edge id="e0" source="n1" target="n0"><data key="key0">2</data></edge>
</graph></graphml>""",
    "yed.graphml": f"""<graphml xmlns="{GRAPHML}" xmlns:y="http://www.yworks.com/xml/graphml">
<key for="node" id="d6" yfiles.type="nodegraphics"/><key for="edge" id="d9" yfiles.type="edgegraphics"/>
<graph edgedefault="directed"><node id="n0" yfiles.foldertype="group"><graph><node id="n0::n0"><data key="d6">
<y:ShapeNode><y:Geometry x="1.5" y="2"/><y:NodeLabel>A<y:LabelModel/></y:NodeLabel><y:Shape type="ellipse"/>
</y:ShapeNode></data></node><edge source="n0::n0" target="n2"/></graph></node><node id="n1"><data key="d6">
<y:GenericNode configuration="c"><y:NodeLabel/></y:GenericNode></data></node><node id="n2"/>
<edge source="n1" target="n0"><data key="d9"><y:PolyLineEdge><y:EdgeLabel>5</y:EdgeLabel></y:PolyLineEdge></data></edge>
</graph></graphml>""",
    "yed.gml": """Creator "yFiles"
graph
[
  # a remark
  node [ id 1 label "a &amp; &#233;" graphics [ x -1.5 w 30.0 Line [ point [ y 1 ] point [ y 2 ] ] ] ]
  node [ id 2 label "two
    lines"
    tags "_networkx_list_start" tags 3 empty "[]" size +INF ]
  node [ id -3 label c ]
  edge [ source 2 target 1 weight 2.5 ]
  edge [ source 1 target -3 weight 2 kind "x" ]
]
""",
    "gephi.gml": 'graph [ node [ id "a" ] node [ id b ] node [ id 1.0 ] edge [ source "b" target 1 value 1.0 ] ]',
}
GRAPHS = MARKUP | {
    "a.txt": "# Nodes: 4 Edges: 4\n1\t2\n2\t3\n3\t7\n7\t1\n",
    "a.csv": 'source,target,weight\nAl,Bo,1.5\nBo,"Cy, ""Jr""",2\nBo,Al,-3\n',
    "a.tsv": "who\twhom\nAl\tBo\nBo\tCy\n",
    "b.txt": 'x y 1.5\ny z 2e-3 # a remark\r\n"z" w -4\nw x 0.1234567890123456789\n',
    "b.csv": ",from,to,kind\n0,1,2,a\n1,2,3,b\n2,3,1,c\n",
    "c.csv": "Calls\nfrom;to;weight\n1;200;1,5\n200;3;2\nfrom;to;weight\n3;1;4\nTotal;;7,5\n",
    "a.edges": "1 2 {'weight': 2}\n2 3 {}\n3 1 {'a': 'x, y', 'weight': np.float64(0.5)}\n",
    "G0.txt": "4 3\n1 2 1\n2 3 -1\n3 4 1\n",
    "a.col": "c x\np edge 4 3\ne 1 2\ne 2 3\ne 3 4\n",
    "a.graph": "4 2 11\n1 2 5\n1 1 5 4 2\n1\n1 2 2\n",
    "b.graph": "4 3\n2 3\n1 4\n% x\n1\n2\n",
    "a.mtx": "%%MatrixMarket matrix coordinate real general\n3 3 3\n1 2 .5\n2 3 -1\n2 1 4\n",
    "b.mtx": "%%MatrixMarket matrix array real symmetric\n2 2\n0\n1\n0\n",
    "c.mtx": "%%MatrixMarket matrix coordinate complex hermitian\n2 2 1\n2 1 3 4\n",
}
MODELS = {
    "a.uai": "MARKOV\n3\n2 3 2\n5\n1 0\n2 1 0\n3 2 0 1\n2 0 1\n0\n# tables\n2 0.5 2e0\n6 1 2 3 4 0 6\n"
    "12 1 2 3 4 5 6 7 8 9 1 1 2\n6 1 1 1 1 1 5\n1 2\n",
    "a.wcsp": "a 3 3 6 9\n2 3 2\n0 1 0\n1 1 2 1\n2 0\n-2 1 0 0 2\n0 1 4\n2 0 9\n2 1 2 0 -1\n2 0 1 1 1\n1 0 6\n"
    "3 2 1 0 1 1\n1 2 0 3\n",
}
EVIDENCE = {"a.evid": "1\n2 2 0 1 1\n"}
KNOWN = {
    "a.csv": 'node,label\n1,red\nBo,"dark, blue"\n2,Red\n3,NA\n',
    "a.txt": "Classes\n1 0\n2 1\n3 1\n1 0\n",
}
ITEMS = {
    "a.csv": "name;x [mm];y [mm]\na;1,5;2\nb;3;4,25\nc;-1;0\n",
    "a.txt": "3\n0 0 1 1\n2 2.5 3 1e1\n4 4 5 6\n",
    "b.csv": "i,a,b\n0,1.5,2\n1,3,4\ni,a,b\n2,5,6\n",
}
DRAWINGS = {
    "a.json": '{"vertices": {"A": [0, 0], "B": [1.5, 0], "C": [0, 2]}, "edges": [["A", "B"], ["B", "C"]], "straight":1}'
}
SEGMENT_PARAMETERS = {
    "a.json": '{"format": 1, "model": "contrast", "lines": "contrast", "classes": [1], "means": [[1, 2, 3]],'
    ' "covariances": [[[2, 0, 0], [0, 1, 0], [0, 0, 1]]], "alpha": 0, "beta": 1.5}'
}
HARDWARE = {
    "a.toml": "[words]\nword_bits = 6\nword_range = [0, 63]\n[links]\ndelay = 2\nloss = 0.1\n[clocks]\nactivity = 0.5\n"
}
SWEEPS = {
    "a.toml": 'rules = ["rhz", "bp"]\nseeds = 2\nmax_rounds = 5\n[generate]\ngraph = [4, 3]\n[hardware]\ndelay = 1\n'
    '[grid]\nword_bits = [4, "ideal"]\nparams.damping = [0.0, 0.5]\n'
}
