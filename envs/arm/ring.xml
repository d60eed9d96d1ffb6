<mujoco model="ring">
  <default>
    <!-- The margins of two shapes add up. At 2 mm each, the peg pushes the idle ring off the goal. -->
    <geom type="box" condim="1" margin="0.001"/>
  </default>
  <worldbody>
    <!-- A plate of 30 × 30 × 5 cm around a square hole of 6.6 cm. -->
    <body name="tool">
      <site name="centre" size="0.001"/>
      <geom pos="0.0915 0 0" size="0.0585 0.15 0.025"/>
      <geom pos="-0.0915 0 0" size="0.0585 0.15 0.025"/>
      <geom pos="0 0.0915 0" size="0.033 0.0585 0.025"/>
      <geom pos="0 -0.0915 0" size="0.033 0.0585 0.025"/>
    </body>
    <body name="fixture">
      <geom name="table" pos="0 0.3 -0.45" size="0.4 0.4 0.025"/>
      <geom name="peg" type="cylinder" fromto="0 0.3 -0.45 0 0.3 -0.15" size="0.028"/>
    </body>
  </worldbody>
</mujoco>
